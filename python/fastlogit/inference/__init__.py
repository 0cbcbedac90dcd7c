"""Intervals, tests, selection, robust covariances and diagnostics, as functions of a model."""
