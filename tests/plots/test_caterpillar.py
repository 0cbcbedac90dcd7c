"""The caterpillar plot."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastlogit as fl
from mixed_cases import clinics


def test_each_group_s_interval_is_drawn_beside_its_name_in_order():
    model = fl.mixed("y ~ x + (1 + x | g) + (1 | h)", clinics(20, 30))
    ax = fl.plots.caterpillar(model, "g", "x", level=0.9, ax=Figure().add_subplot())
    expected = model.random_effects("g", 0.9).loc["x"].sort_values("estimate")
    assert [label.get_text() for label in ax.get_yticklabels()] == [*map(str, expected.index)]
    assert_allclose(
        np.array(ax.collections[0].get_segments())[:, :, 0], expected[["lower", "upper"]]
    )
    with pytest.raises(fl.DataError, match="effect must be"):
        fl.plots.caterpillar(model, "h", "x")


def test_curves_and_boundaries_are_drawn_for_a_typical_group():
    data = clinics().assign(w=np.random.default_rng(0).normal(size=320))
    model = fl.mixed("y ~ x + w + (1 | g)", data)
    ax = fl.plots.fitted_curve(model, data, "x", at={"w": 0}, ax=Figure().add_subplot())
    x, drawn = next(line for line in ax.lines if line.get_label() == "Fitted").get_data()
    assert_allclose(drawn, model.predict({"x": x, "w": 0 * x}, effects="zero"))
    boundary = fl.plots.decision_boundary(model, data, ax=Figure().add_subplot())
    assert all("typical group" in own.get_title("right") for own in (ax, boundary))
