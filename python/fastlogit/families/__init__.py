"""What differs between the kinds of model: the response, and the probabilities of its classes."""
