"""Judging predictions and models."""
