"""What users of other libraries type gets an error that names our way."""

import pickle
import pydoc

import pytest

import fastlogit as fl
from serving import customers, model


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: model().predict(newdata=customers()), "Pass data= instead"),
        (lambda: model().predict(customers(), se_fit=True), "predict_interval"),
        (lambda: model().confint(alpha=0.05), "Pass level=.*0.95"),
        (lambda: fl.glm("bought ~ age", customers(), cov_type="HC1"), "model.robust"),
        (lambda: fl.split(customers(), test_size=0.2), "Pass train=.*0.8"),
        (lambda: fl.glm("bought ~ age", customers(), C=1), "Pass penalty="),
        (lambda: fl.glm("bought ~ age", customers(), wieghts="age"), "Did you mean 'weights'"),
        (lambda: fl.glm("bought ~ age"), "missing 1 required positional argument: 'data'"),
        (lambda: fl.glm("bought ~ age", customers(), link="log"), "contrast.*ratio"),
        (lambda: fl.glm("region ~ age", customers(), family="multinomial"), "fl.multinomial"),
        (lambda: fl.glm("region ~ age", customers()), "fl.multinomial, or fl.ordinal"),
    ],
)
def test_a_wrong_argument_names_the_right_one(call, advice):
    with pytest.raises(fl.DataError, match=advice):
        call()


@pytest.mark.parametrize(("name", "ours"), [("params", "coef"), ("predict_proba", "predict")])
def test_an_attribute_of_another_library_names_ours(name, ours):
    with pytest.raises(AttributeError, match=f"Use {ours}"):
        getattr(model(), name)


def test_public_functions_can_be_pickled_and_are_listed_by_help():
    assert pickle.loads(pickle.dumps(fl.glm)) is fl.glm
    assert "glm_fit(X" in pydoc.render_doc(fl, renderer=pydoc.plaintext)
