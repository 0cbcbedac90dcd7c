"""How well a model predicts: evaluation, folds and the bootstrap."""
