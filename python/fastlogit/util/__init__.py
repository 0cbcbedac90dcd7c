"""Errors, argument checks and other small tools that know nothing of models."""
