"""What a model says about each variable: odds ratios, marginal effects and effect curves."""
