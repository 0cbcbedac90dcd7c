"""The plan: how raw columns become a model's columns, as plain data."""
