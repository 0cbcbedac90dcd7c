"""The arguments that steer a fit, checked."""

import operator
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..results.result import FitResult
from ..util.checks import check_count, check_number
from ..util.errors import DataError, check_choice
from ..util.typing import LINKS, Floats, Link

Standardize: TypeAlias = bool | Literal["numeric"]
Bounds: TypeAlias = Mapping[str, tuple[float | None, float | None]]

_SCALINGS = (True, False, "numeric")


class FitOptions(NamedTuple):
    """The arguments of a fit that say what is maximised, and how."""

    link: Link = "logit"
    solver: str = "irls"
    firth: bool = False
    penalty: float = 0
    l1_ratio: float = 0
    standardize: Standardize = True
    bounds: Bounds | None = None
    start: Any = None
    tol: float | None = None
    max_iter: int | None = None
    threads: int | None = None
    family: str = "binomial"

    def for_family(
        self, family: str, start: Any, tol: float | None, max_iter: int | None, threads: int | None
    ) -> "FitOptions":
        """These options with a family, and with the arguments that steer every family's solver."""
        return self._replace(
            family=family, start=start, tol=tol, max_iter=max_iter, threads=threads
        )

    def check(self) -> None:
        """Refuse what makes no sense, and what would have no effect."""
        # The defaults need no checks, which would slow a small fit.
        if all(map(operator.is_, self, _DEFAULTS)):
            return
        if isinstance(self.link, str) and self.link in ("log", "identity"):
            wanted, scale = (
                ("ratios", "ratio") if self.link == "log" else ("differences", "difference")
            )
            raise DataError(
                f"there is no {self.link} link, whose probabilities can pass 1. For adjusted risk "
                f'{wanted}, fit the logit and call model.contrast(variable, scale="{scale}").'
            )
        check_choice("link", self.link, LINKS)
        check_choice("solver", self.solver, ("irls", "gd"))
        if not isinstance(self.firth, bool | np.bool_):
            raise DataError(f"firth must be True or False, not {self.firth!r}.")
        check_number("penalty", self.penalty, "0 or more", lambda value: value >= 0)
        check_number("l1_ratio", self.l1_ratio, "from 0 to 1", lambda value: 0 <= value <= 1)
        if self.tol is not None:
            check_number("tol", self.tol, "above 0", lambda value: value > 0)
        for name in ("max_iter", "threads"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        scaling: object = self.standardize
        if not (isinstance(scaling, bool | np.bool_ | str) and scaling in _SCALINGS):
            raise DataError(f'standardize must be True, False or "numeric", not {scaling!r}.')
        if scaling in (False, "numeric") and not self.penalty:
            raise DataError("standardize says how the penalty is scaled, but no penalty was given.")
        if self.l1_ratio and not self.penalty:
            raise DataError("l1_ratio says what kind the penalty is, but no penalty was given.")
        if self.firth and self.penalty:
            raise DataError("firth=True is itself a penalty, so it cannot be given another.")
        if self.solver == "gd" and (self.firth or self.penalty):
            raise DataError('solver="gd" fits no penalty, Firth\'s or other. Leave solver out.')

    @property
    def method(self) -> str:
        """The core's name for the solver."""
        return "firth" if self.firth else self.solver

    def start_for(self, names: tuple[str, ...]) -> Floats:
        """`start` as an array. Labelled values, and an earlier model's, are matched by name."""
        start = self.start
        if isinstance(start, FitResult):
            finite = np.nan_to_num(start.estimates.reported, posinf=0, neginf=0)
            known = dict(zip(start.names, finite, strict=True))
            return np.array([known.get(name, 0.0) for name in names])
        try:
            if hasattr(start, "keys"):
                start = [start[name] for name in names] if len(start) == len(names) else ()
            values = np.array(start, dtype=float, ndmin=1)
        except (KeyError, TypeError, ValueError):
            values = np.empty(0)
        if values.shape != (len(names),) or not np.isfinite(values).all():
            raise DataError(
                f"start must hold a finite number for each of the {len(names)} coefficients, in "
                "their order or under their names."
            )
        return values


_DEFAULTS = FitOptions()
