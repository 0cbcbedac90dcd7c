"""Each family's derivatives, against differences of its probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastlogit.families.choice import family_of

FAMILIES = [
    family_of("multinomial", "logit", (1, 2, 3, 4), False),
    family_of("multinomial", "logit", (1, 2, 3), True),
    *(
        family_of(name, link, classes, False)
        for name, classes in [("binomial", (0, 1)), ("ordinal", (1, 2, 3, 4))]
        for link in ("logit", "probit", "cloglog")
    ),
]


def differences(function, eta, extras, step=1e-5):
    by_eta = [
        function(eta + move, extras) - function(eta - move, extras)
        for move in step * np.eye(eta.shape[1])
    ]
    by_extra = [
        function(eta, extras + move) - function(eta, extras - move)
        for move in step * np.eye(len(extras))
    ]
    return np.array(by_eta + by_extra).T / (2 * step)


def dense(gradient, extras):
    zero = np.zeros(len(gradient.by_eta))
    return np.column_stack(
        [gradient.by_eta, *(gradient.by_extra.get(j, zero) for j in range(len(extras)))]
    )


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_the_derivatives_are_those_of_the_probabilities(family):
    rng, layout = np.random.default_rng(0), family.layout(3, True)
    eta, along = rng.normal(size=(2, 20, layout.equations))
    extras = np.sort(rng.normal(size=layout.n_extras))
    assert_allclose(family.probabilities(eta, extras).sum(axis=1), 1)
    for k in range(len(family.classes)):
        expected = differences(lambda *at, k=k: family.probabilities(*at)[:, k], eta, extras)
        assert_allclose(dense(family.gradient(eta, extras, k), extras), expected, atol=1e-8)
        expected = differences(
            lambda *at, k=k: (family.gradient(*at, k).by_eta * along).sum(1), eta, extras
        )
        assert_allclose(
            dense(family.slope_gradient(eta, extras, k, along), extras), expected, atol=1e-8
        )


def test_an_ordinal_loss_keeps_its_digits_far_out():
    # Far in a logit's tail, P(θ₁ < Y* ≤ θ₂) is exp(−|η|) times a constant.
    family = family_of("ordinal", "logit", (1, 2, 3), False)
    losses = family.losses(np.array([[900.0], [-900.0]]), np.array([0.0, 1.0]))
    assert_allclose(losses[:, 1], [900 - np.log(np.e - 1), 900 - np.log(1 - 1 / np.e)], rtol=1e-14)


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_layout_s_positions_are_those_of_its_matrix(family):
    layout = family.layout(3, True)
    flat = np.arange(1.0, layout.size + 1)
    assert_allclose(layout.flatten(layout.matrix(flat), layout.extras(flat)), flat)
    assert_allclose(flat[layout.positions([2])], layout.matrix(flat)[2])
    assert [layout.locate(at) for at in layout.positions([2])] == [
        (m, 2) for m in range(layout.equations)
    ]
