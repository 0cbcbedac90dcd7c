"""The family that a name stands for."""

from ..util.typing import Label, Link
from .base import Family
from .binomial import Absorbed, Binomial, Conditional
from .multinomial import Multinomial
from .ordinal import Ordinal

FAMILIES: dict[str, type[Family]] = {
    "binomial": Binomial,
    "multinomial": Multinomial,
    "ordinal": Ordinal,
    "conditional": Conditional,
    "absorbed": Absorbed,
}


def family_of(name: str, link: Link, classes: tuple[Label, ...], is_penalised: bool) -> Family:
    """The family of a fit to these classes."""
    if name == "multinomial":
        return Multinomial(link, classes, has_reference=not is_penalised)
    return FAMILIES[name](link, classes)
