"""What a summary says in words: which way the coefficients point, and how they were fitted."""

from ..effects import wording
from ..families.response import label_text
from ..results.result import FitResult
from ..util.errors import listing


def notes(model: FitResult) -> list[str]:
    """What R's layout leaves unsaid, as sentences."""
    settings, estimates = model.settings, model.estimates
    sentences = [_direction(model), *wording.weights_note(model)]
    if settings.weight_type == "sampling":
        sentences.append("Deviances and AIC support no tests.")
    if errors := wording.errors_of(model):
        sentences.append(f"Standard errors and tests: {errors}.")
    if settings.firth:
        sentences.append("The fit is Firth's, by penalised likelihood.")
    if settings.penalty:
        sentences.append(
            f"The fit has the penalty {settings.penalty:.4g}, with l1_ratio {settings.l1_ratio:g}, "
            "so it has no valid standard errors or tests."
        )
    if settings.intercept_shift:
        sentences.append(
            f"The intercept has been moved by {settings.intercept_shift:.4g} to correct for "
            "sampling. The deviances and AIC are those of the fit."
        )
    reasons = {
        "Not defined, because earlier columns determine them": estimates.aliased,
        "No finite estimate, because some rows are perfectly predicted": dict(estimates.diverging),
        "Held at a bound, and so without a standard error": estimates.at_bound,
    }
    for reason, positions in reasons.items():
        if positions:
            sentences.append(f"{reason}: {listing([model.names[at] for at in positions])}.")
    learnt = model.plan.remarks if model.formula else ()
    return [*sentences, *learnt, *settings.remarks]


def _direction(model: FitResult) -> str:
    """Which way the coefficients point."""
    name, classes = model.response.name, [label_text(own) for own in model.classes]
    if model.family.name == "ordinal":
        order = " < ".join(classes if len(classes) <= 12 else [*classes[:3], "...", classes[-1]])
        return (
            f"The classes of {name} are {order}. A positive coefficient makes the higher classes "
            f"likelier: {model.link} P({name} <= class) = threshold - linear predictor."
        )
    if len(model.family.equations) == len(classes):
        return (
            f"Every class of {name} has coefficients, and none is the reference. A class becomes "
            "likelier beside another where its coefficient is the larger."
        )
    if model.family.equations:
        return (
            f"Each class of {name} is compared with the reference, {classes[0]!r}. A positive "
            "coefficient makes its class likelier beside the reference."
        )
    event = f"a success in {name}" if model.response.grouped else f"{name} = {model.event!r}"
    if not model.offers("probabilities"):
        return f"The coefficients change the log odds of {event} within a matched set."
    return f"The model gives the probability of {event}."
