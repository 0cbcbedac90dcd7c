"""Which function fits a model, for callers that are told its family by name."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from ..formula.terms import lay_out
from ..model import Model
from ..util.errors import FormulaError, check_choice
from .conditional import conditional
from .glm import glm
from .mixed import mixed
from .multinomial import multinomial
from .ordinal import ordinal

FITTING_FUNCTIONS: dict[str, Callable[..., Model]] = {
    "binomial": glm,
    "quasibinomial": glm,
    "multinomial": multinomial,
    "ordinal": ordinal,
    "conditional": conditional,
    "mixed": mixed,
}


def family_for(formula: str, columns: Sequence[str], family: str | None) -> str:
    """The family that was named, or else the one that the formula's groups call for."""
    if family is not None:
        check_choice("family", family, FITTING_FUNCTIONS)
    if family not in (None, "binomial"):
        return str(family)
    kinds = set()
    # The fit explains a faulty formula, with any advice that its data has.
    with suppress(FormulaError):
        kinds = {special.kind for special in lay_out(formula, tuple(columns), ()).specials}
    return "mixed" if "random" in kinds else "conditional" if "strata" in kinds else "binomial"
