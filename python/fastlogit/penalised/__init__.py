"""Ridge, lasso and elastic net: single fits, whole paths and their cross-validation."""
