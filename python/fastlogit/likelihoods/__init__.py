"""The likelihoods that take more than the core's rows to maximise."""
