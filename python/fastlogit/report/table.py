"""One model or several, as a table for a paper."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from ..effects import wording
from ..effects.comparisons import Comparison, comparisons_of, numeric_names
from ..effects.odds import Estimated, estimated, require_logit
from ..effects.population import read_point
from ..effects.predictors import read_units
from ..plan.schema import INTERCEPT
from ..results.result import FitResult
from ..text import markup, rformat
from ..util.atomic import atomic_path
from ..util.checks import check_flags, check_names, check_number, read_dict
from ..util.errors import DataError, check_choice

_PART = "†"
_Rows = dict[str, dict[str | None, list[str]]]
"""For each variable, the cells of each of its levels, or under None its own."""


@dataclass(frozen=True, repr=False)
class PaperTable:
    """A table that prints as text, and shows as HTML in a notebook."""

    cells: list[list[str]]
    """Headings, then estimates, then from the row `first_statistic` the fit's statistics."""
    first_statistic: int
    notes: list[str]

    @property
    def _sides(self) -> str:
        return "<" + ">" * (len(self.cells[0]) - 1)

    def to_text(self) -> str:
        """In columns, for a font of fixed width."""
        cells = [[markup.one_line(c).replace(markup.INDENT, "  ") for c in r] for r in self.cells]
        lines, split = rformat.aligned(cells, self._sides, gap=3), self.first_statistic
        rule = "-" * max(map(rformat.width_of, lines))
        notes = [line for note in self.notes for line in textwrap.wrap(note, max(len(rule), 60))]
        return "\n".join([lines[0], rule, *lines[1:split], rule, *lines[split:], rule, *notes])

    def to_markdown(self) -> str:
        """As a pipe table."""
        table = markup.markdown_table(self.cells, self._sides)
        return "\n\n".join([table, *map(markup.markdown_text, self.notes)])

    def to_html(self) -> str:
        """As a `table`, and a paragraph for each note."""
        notes = (f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        return "\n".join([markup.html_table(self.cells, self._sides), *notes])

    def to_latex(self) -> str:
        """As a `tabular`, which needs the booktabs package, and then the notes."""
        table = markup.latex_table(self.cells, self._sides, self.first_statistic)
        notes = (rf"{{\noindent\footnotesize {markup.latex_text(n)}\par}}" for n in self.notes)
        return "\n".join([r"\noindent", table, r"\par\smallskip", *notes])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it in the format that the path ends with: .txt, .md, .html or .tex."""
        formats = {
            ".txt": self.to_text,
            ".md": self.to_markdown,
            ".html": lambda: f'<meta charset="utf-8">\n{self.to_html()}',
            ".tex": self.to_latex,
        }
        ending = os.path.splitext(path)[1].lower()
        check_choice("the path's ending", ending, formats)
        with atomic_path(path) as scratch, open(scratch, "w", encoding="utf-8") as file:
            file.write(formats[ending]() + "\n")

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return markup.in_notebook(self.to_html())


def table(
    models: Any,
    per: Any = None,
    at: Any = None,
    *,
    labels: Mapping[str, str] | None = None,
    exponentiate: bool | None = None,
    intercept: bool = False,
    p_values: bool = True,
    digits: int = 2,
    level: float = 0.95,
    method: str | None = None,
    data: Any = None,
) -> PaperTable:
    """Odds ratios with their intervals and reference levels, for one model or several side by side.

    Args:
        models: A model, a list of them, or a dict of them by heading.
        per: As for `odds_ratios`. Each model takes the columns that it has.
        at: A dict, as for `odds_ratios`.
        labels: Words to show in place of the names of variables or coefficients.
        exponentiate: False gives coefficients, which is the default unless all links are logit.
        intercept: Whether to show it.
        p_values: Whether to show those of the Wald tests.
        digits: The decimals of the estimates. More are shown where these would hide one.

    `level`, `method` and `data` are those of `odds_ratios`.
    """
    named = _named(models)
    check_number("digits", digits, "from 1 to 10", lambda value: value in range(1, 11))
    if exponentiate is None:
        exponentiate = all(model.link == "logit" for model in named.values())
    check_flags(exponentiate=exponentiate, intercept=intercept, p_values=p_values)
    p_values = p_values and not all(model.settings.penalty for model in named.values())
    numeric = [numeric_names(model) for model in named.values()]
    units = read_units("per", per, (n for names in numeric for n in names))
    point = read_dict("at", at, '{"age": 40}')
    check_names("at", point, (name for model in named.values() for name, _ in model.plan.inputs))

    found, columns = [], []
    for model, names in zip(named.values(), numeric, strict=True):
        if exponentiate:
            require_logit(model)
        own = read_point(model, {n: point[n] for n, _ in model.plan.inputs if n in point})
        comparisons = comparisons_of(model, {n: units[n] for n in names if n in units}, own)
        comparisons = [c for c in comparisons if intercept or c.name != INTERCEPT]
        found.append(estimated(model, comparisons, level, method, data))
        columns.append(_rows(found[-1], exponentiate, int(digits), p_values))

    shown = read_dict("labels", labels, '{"bmi": "Body mass index"}')
    every = [c for estimates in found for c in estimates.comparisons]
    check_names("labels", shown, (name for c in every for name in (c.subject, c.name)))
    words = {_title(c, {}): _title(c, shown) for c in every}
    measure = "Odds ratio" if exponentiate else "Coefficient"
    headings, statistics = [""], [["Observations"], ["Deviance"], ["AIC"]]
    for (name, model), estimates in zip(named.items(), found, strict=True):
        own_heading = measure + f" ({wording.percent(level)} CI)" * bool(estimates.intervals)
        headings += [name or own_heading] + ["p"] * p_values
        has_likelihood = model.settings.weight_type != "sampling" and not model.settings.penalty
        figures = f"{model.nobs:,}", f"{model.deviance:,.1f}", f"{model.aic:,.1f}" * has_likelihood
        for row, figure in zip(statistics, figures, strict=True):
            row += [figure] + [""] * p_values
    body = _side_by_side(columns, words, 1 + p_values)
    notes = _notes(named, found, measure, p_values)
    return PaperTable([headings, *body, *statistics], 1 + len(body), notes)


def _named(models: Any) -> dict[str, FitResult]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    elif isinstance(models, list | tuple) and len(models) != 1:
        named = {f"Model {k + 1}": model for k, model in enumerate(models)}
    else:
        named = {"": models[0] if isinstance(models, list | tuple) else models}
    if not named or not all(isinstance(model, FitResult) for model in named.values()):
        raise DataError("models must be a fitted model, a list of them, or a dict of them by name.")
    return named


def _title(comparison: Comparison, labels: Mapping[str, str]) -> str:
    """The heading of a variable's row, or of its levels' rows."""
    name = comparison.name if comparison.kind == "part" else comparison.subject
    name = str(labels.get(name, labels.get(comparison.name, name)))
    if comparison.kind == "part":
        unit = comparison.label.partition(", ")[2]
        return name + f" ({unit})" * bool(unit)
    unit = comparison.label.split()[1] if comparison.kind == "number" else "1"
    where = f", where {comparison.where}" * bool(comparison.where)
    return name + f" (per {unit})" * (unit != "1") + where


def _rows(found: Estimated, exponentiate: bool, digits: int, p_values: bool) -> _Rows:
    def shown(values: list[float]) -> list[str]:
        """Figures with the same decimals: enough to tell the estimate from no effect."""
        with np.errstate(over="ignore"):
            scaled = np.exp(values) if exponentiate else np.array(values)
        width = max(abs(value) for value in values)
        size = min(width, scaled[0]) if exponentiate else width
        decimals = digits
        if 1e-12 < size < 0.1 ** (digits - 1):
            decimals = 1 - int(np.floor(np.log10(size)))
        low = 0.1**decimals * exponentiate
        return [
            f"{v:z,.{decimals}f}" if low <= abs(v) < 1e9 else wording.plain(v, 2) for v in scaled
        ]

    rows: _Rows = {}
    for k, comparison in enumerate(found.comparisons):
        bounds = [] if found.bounds is None else found.bounds[k].tolist()
        value, *limits = shown([found.values[k], *bounds])
        cell = value + f" ({' to '.join(limits)})" * (limits not in ([], ["NA", "NA"]))
        is_plain = comparison.kind in ("number", "level") or comparison.name == INTERCEPT
        test = "" if found.p_values is None else wording.p_value(found.p_values[k])
        levels = rows.setdefault(_title(comparison, {}), {})
        if comparison.kind == "level":
            levels[comparison.levels[1]] = ["reference"] + [""] * p_values
        level = comparison.levels[0] if comparison.levels != ("", "") else None
        levels[level] = [_PART * (not is_plain) + cell] + [test] * p_values
    return rows


def _side_by_side(columns: list[_Rows], words: dict[str, str], width: int) -> list[list[str]]:
    body = []
    for title in dict.fromkeys(title for rows in columns for title in rows):
        by_model = [rows.get(title, {}) for rows in columns]
        for level in dict.fromkeys([None, *(level for levels in by_model for level in levels)]):
            cells = [cell for levels in by_model for cell in levels.get(level, [""] * width)]
            body.append([words[title] if level is None else markup.INDENT + level, *cells])
    return body


def _notes(
    named: dict[str, FitResult], found: list[Estimated], measure: str, p_values: bool
) -> list[str]:
    by_sentence: dict[str, list[str]] = {}
    for (name, model), estimates in zip(named.items(), found, strict=True):
        link = f" on the {model.link} scale" * (measure == "Coefficient")
        intervals = f"with {estimates.intervals}" if estimates.intervals else "from a penalised fit"
        tests = " and Wald p-values" * (p_values and estimates.p_values is not None)
        firth = " The fit is Firth's." * model.settings.firth
        sentence = f"{measure}s{link} for {wording.event_of(model)}, {intervals}{tests}.{firth}"
        by_sentence.setdefault(sentence, []).append(name)
    is_one = len(by_sentence) == 1
    notes = [f"{', '.join(names)}: " * (not is_one) + text for text, names in by_sentence.items()]
    kinds = {c.kind for estimates in found for c in estimates.comparisons if c.name != INTERCEPT}
    if kinds & {"part", "baseline"}:
        notes.append(
            f"{_PART} Part of an interaction, a curve or a coding: no variable's own effect."
        )
    return notes
