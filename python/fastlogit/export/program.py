"""A whole export: a model's linear predictors, and what its family makes of them."""

from ..results.result import FitResult
from ..scoring.scorer import check_unseen
from ..util.errors import UnsupportedError, check_choice
from .steps import Program, Step, Target, step
from .support import supported
from .walk import UNSEEN_ENTRIES, Walk

# Beyond this, every link's probability is 1 or below 1e-300.
EXTREME_LINK = 700.0


def translate(model: FitResult, target: Target, type: str, unseen: str) -> Program:
    """The steps from a model's raw columns to its probability or its linear predictor."""
    check_choice("type", type, ("response", "link"))
    check_choice("unseen", unseen, UNSEEN_ENTRIES)
    check_unseen(model, unseen)
    if model.settings.external_offset:
        raise UnsupportedError(
            f"the model's offset was an array, which {target.name} cannot be given. "
            "Make it a column, and fit with offset= that column's name."
        )
    walk = Walk(model.plan, target, unseen)
    eta = walk.linear_predictor(model.estimates.coefficients)
    estimates = model.estimates
    eta = supported(
        walk, eta, estimates._replace(relations=()) if unseen == "reference" else estimates
    )
    if type == "link":
        return Program(walk.guards, {"link": eta}, "link")
    return Program(
        walk.guards, {"probability": probability(eta, model.link, target)}, "probability"
    )


def probability(eta: Step, link: str, target: Target) -> Step:
    """The inverse link, in forms that use `eta` once and keep a small probability's digits."""
    if target.raises:
        eta = step("max", step("min", eta, EXTREME_LINK), -EXTREME_LINK)
    if link == "logit":
        return step("/", 1.0, step("+", 1.0, step("exp", step("negate", eta))))
    if link == "cloglog":
        # 1 - exp(-u) is 2 / (1 + 1 / tanh(u / 2)).
        tanh = step("tanh", step("*", 0.5, step("exp", eta)))
        return step("/", 2.0, step("+", 1.0, step("/", 1.0, step("+", tanh, 1e-305))))
    if link not in target.native:
        raise UnsupportedError(
            f"{target.name} cannot compute the {link} link exactly: it has no float64 normal "
            'distribution function. Export type="link" and apply that function to the result.'
        )
    return step(link, eta)
