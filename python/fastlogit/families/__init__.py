"""What differs between the kinds of model."""
