"""Predictions for tables, matrices and single records."""
