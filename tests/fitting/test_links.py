"""The vectorised exp, log and normal tail, through the links that use them, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

from fastlogit._core import link_term

PROBABILITIES = {
    "logit": lambda eta: (1 / (1 + mp.exp(-eta)), 1 / (1 + mp.exp(eta))),
    "probit": lambda eta: (mp.ncdf(eta), mp.ncdf(-eta)),
    "cloglog": lambda eta: (-mp.expm1(-mp.exp(eta)), mp.exp(-mp.exp(eta))),
}
RANGES = {"logit": (-700, 700), "probit": (-36, 36), "cloglog": (-700, 6.4)}


@pytest.mark.parametrize("link", PROBABILITIES)
def test_both_tails_keep_their_digits(link):
    etas = np.r_[np.linspace(*RANGES[link], 201), np.linspace(-6, 3, 301), -1e-12, 1e-12]
    with mp.workdps(40):
        pairs = [PROBABILITIES[link](mp.mpf(eta)) for eta in etas]
        exact = {
            "probability": [p for p, _ in pairs],
            "complement": [q for _, q in pairs],
            "event_loss": [-mp.log(p) if p < q else -mp.log1p(-q) for p, q in pairs],
            "other_loss": [-mp.log(q) if q < p else -mp.log1p(-p) for p, q in pairs],
        }
    # Rounding η², or the hazard, by one unit is multiplied by its size in the exponential.
    amplification = {"logit": 0 * etas, "probit": etas**2, "cloglog": np.exp(etas.clip(max=7))}[
        link
    ]
    for term, values in exact.items():
        error = np.abs(link_term(link, term, etas) / np.array(values, dtype=float) - 1)
        assert (error <= 2**-52 * (6 + amplification)).all(), term
