"""From a model frame to a result, through the core's solvers."""
