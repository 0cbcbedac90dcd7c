"""The functions that fit or load a model."""
