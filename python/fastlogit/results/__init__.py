"""What a fit found, as plain data, and the model file."""
