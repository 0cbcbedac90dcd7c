"""Effects on the probability, with their standard errors."""

import numpy as np
import pytest
from statsmodels.discrete.discrete_model import Logit

import fastlogit as fl
import simulate


@pytest.mark.parametrize("entrant", ["fastlogit", "statsmodels"])
def test_effects_of_flags(race, entrant):
    """Half of the columns hold 0 and 1, so their effects are differences and not slopes."""
    X, y = simulate.matrix(50_000, 20)
    X[:, :10] = X[:, :10] > 0
    if entrant == "fastlogit":
        model = fl.glm_fit(X, y)

        def run():
            return model.marginal_effects()[["effect", "se"]]
    else:
        fit = Logit(y, np.c_[np.ones(len(y)), X]).fit(disp=False)

        def run():
            return fit.get_margeff(dummy=True).summary_frame().iloc[:, :2]

    race("marginal effects, 50,000 × 20 with 10 flags", entrant, run, tolerance=1e-4)
