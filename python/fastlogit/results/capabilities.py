"""What a result can offer to an analysis, and why it cannot."""

from typing import Literal

from .parameters import Estimates, FitInfo

Capability = Literal["standard_errors", "likelihood", "probabilities", "two_classes", "leverage"]


def obstacle(
    capability: Capability, settings: FitInfo, estimates: Estimates, has_groups: bool
) -> str | None:
    """None if the result has the capability, or else the rest of a sentence "This needs ..."."""
    match capability:
        case "standard_errors" | "likelihood" if estimates.covariance_root is None:
            return (
                "valid standard errors, which a penalised model does not have. Fit without a "
                "penalty to get them."
            )
        case "likelihood" if settings.covariance != "model":
            is_sampled = settings.weight_type == "sampling"
            cause = "sampling weights" if is_sampled else f"this covariance ({settings.covariance})"
            return f"the likelihood, which is not valid for a model with {cause}."
        case "probabilities" if settings.family == "conditional":
            return (
                "each row's probability, which a conditional model does not give: it never "
                "estimates the intercepts of the sets."
            )
        case "two_classes" if settings.family in ("multinomial", "ordinal"):
            return f"a model of one event, and this one is {settings.family}."
        case "leverage" if settings.family != "binomial" or has_groups:
            return (
                "each row's leverage, which is defined here only for a binary model of independent "
                "rows."
            )
    return None
