"""The models that a stepwise search can visit, all on the rows of the one it starts from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..design.classes import event_of
from ..design.frame import ModelFrame, prepare_formula
from ..fitting.kinds import frame_with_plan
from ..formula.deparse import deparse
from ..formula.terms import ExpandedFormula, lay_out
from ..formula.tokens import tokenize
from ..likelihoods.grouped import OwnRows
from ..plan.expr import columns_of
from ..plan.schema import Plan
from ..results.result import FitResult
from ..results.training import Training
from ..util.errors import DataError, FormulaError, UnsupportedError, listing
from .likelihood import variables_of

Variables = frozenset[str]
"""A term, as the names of its variables."""


class SearchScope:
    """Reads sets of terms, and prepares the training rows for any of them."""

    def __init__(self, model: FitResult, training: Training) -> None:
        if getattr(training.options, "bounds", None) is not None:
            raise UnsupportedError(
                "bounds= names this model's coefficients, so it cannot be carried over to other "
                "terms. Choose the terms first, and then fit with bounds."
            )
        self.model, self.training = model, training
        self.frame = training.in_memory("stepwise selection")
        if isinstance(training.rows, OwnRows):
            # Each fit learns its knots before it leaves out the groups that have one outcome.
            self.frame = training.rows.given
        self.own = {variables_of(term): term for term in model.plan.terms}
        self.names = {variables: term.name for variables, term in self.own.items()}
        self._spellings: dict[Variables, str] = {}
        self._keep = self.frame.keep
        self._factors = {v["name"] for v in model.plan.data["variables"] if v["kind"] == "factor"}
        if model.formula is not None:
            self._layout = self._lay_out(model.formula)
            written = set(self._note(self._layout))
            # Under missing="keep", terms such as is.na(x) come and go with their columns.
            self.own = {key: term for key, term in self.own.items() if key in written}

    def read(self, terms: str | Sequence[str], argument: str) -> list[Variables]:
        """A formula, its right-hand side, or a list of terms. Of a matrix, columns' names."""
        texts = [terms] if isinstance(terms, str) else terms
        if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
            raise DataError(f"{argument} must be text such as '~ a + b', or a list of terms.")
        if self.model.formula is None:
            if unknown := [text for text in texts if frozenset([text]) not in self.own]:
                raise DataError(
                    f"for a model of a matrix, {argument} lists names of its columns, and it has "
                    f"no {listing(unknown, last='or')}."
                )
            return [frozenset([text]) for text in texts]
        return list(dict.fromkeys(term for text in texts for term in self._read(text, argument)))

    def is_part_of_design(self, terms: Sequence[Variables]) -> bool:
        """Whether these terms would be coded by the same columns as in the first model."""
        present = {frozenset(), *terms} if self.model.plan.intercept else set(terms)
        is_whole = len(self.own) == len(self.model.plan.terms)
        return (
            is_whole
            and all(term in self.own for term in terms)
            and all(term - {factor} in present for term in terms for factor in term & self._factors)
        )

    def prepare(self, terms: Sequence[Variables]) -> ModelFrame:
        """The training rows, with the design of these terms."""
        frame, model = self.frame, self.model
        if model.formula is None:
            kept = [term for variables, term in self.own.items() if variables in terms]
            return frame_with_plan(
                frame, Plan.for_matrix([term.name for term in kept], frame.intercept)
            )
        # Only the plan and the design are new: the response, weights, offset and groups stay.
        fresh = self._learn(terms)
        plan, offset = fresh.plan, model.plan.data["offset"]
        if offset != plan.data["offset"]:
            inputs = {entry["name"]: entry for entry in plan.data["inputs"]}
            needed = set(columns_of(offset))
            inputs |= {e["name"]: e for e in model.plan.data["inputs"] if e["name"] in needed}
            plan = Plan(plan.data | {"offset": offset, "inputs": list(inputs.values())})
        return replace(frame, design=fresh.design, given_plan=plan, formula=fresh.formula)

    def prepare_in_full(self, terms: Sequence[Variables]) -> ModelFrame:
        """As :meth:`prepare`, with a formula that shows the terms which ``missing="keep"`` adds."""
        frame = self.prepare(terms)
        added = {variables_of(term): term.name for term in frame.plan.terms}
        added = {key: name for key, name in added.items() if key not in terms}
        if not added or self.model.formula is None:
            return frame
        self._spellings |= added
        return replace(frame, formula=self._formula([*terms, *added]))

    def _learn(self, terms: Sequence[Variables]) -> ModelFrame:
        """What `glm` would make of these terms on the model's rows."""
        frame, response = self.frame, self.frame.response
        has_trials = frame.trials is not None and not response.counts
        weights = frame.weights if frame.weight_type is not None or has_trials else None
        if response.counts and weights is not None and frame.trials is not None:
            weights = np.divide(weights, frame.trials, out=weights.copy(), where=weights > 0)
        # A loaded model's frame has no options, but its plan shows whether it keeps every row.
        missing = "keep" if self.model.plan.keeps_missing else "drop"
        return (frame.relearn or partial(prepare_formula, missing=missing))(
            self._formula(terms),
            frame.table,
            weights=weights,
            subset=self._keep,
            weight_type=frame.weight_type,
            event=event_of(response),
            specials=tuple(special.kind for special in self._layout.specials),
        )

    def _formula(self, terms: Sequence[Variables]) -> str:
        parts = [self._spellings[term] for term in sorted(terms, key=len)]
        # Several groupings may be written as one, as in (1 | a/b).
        specials = {deparse(special.node): special for special in self._layout.specials}
        added = [text for text, special in specials.items() if special.kind != "absorbed"]
        right = " + ".join([*parts, *map(deparse, self._layout.offsets), *added]) or "1"
        right += " - 1" * (not self.frame.intercept)
        for special in specials.values():
            if special.kind == "absorbed":
                right += f" | {deparse(special.node.args[1])}"
        return f"{deparse(self._layout.response)} ~ {right}"

    def _lay_out(self, formula: str) -> ExpandedFormula:
        offset = self.model.plan.data["offset"]
        spoken_for = (self.model.settings.weights_column, *(columns_of(offset) if offset else ()))
        return lay_out(formula, tuple(self.frame.table.names), spoken_for)

    def _note(self, layout: ExpandedFormula) -> list[Variables]:
        for term in layout.terms:
            bare = (layout.variables[name].kind in ("name", "call") for name in term)
            spelt = (
                name if is_bare else f"({name})" for name, is_bare in zip(term, bare, strict=True)
            )
            self._spellings.setdefault(frozenset(term), ":".join(spelt))
            self.names.setdefault(frozenset(term), ":".join(term))
        return [frozenset(term) for term in layout.terms]

    def _read(self, text: str, argument: str) -> list[Variables]:
        tokens, response = tokenize(text), deparse(self._layout.response)
        if not any(token[:2] == ("symbol", "~") for token in tokens[1:]):
            own = " + ".join(self._spellings[term] for term in self.own) or "1"
            for token in reversed(tokens):
                if token[:2] == ("name", "."):
                    text = f"{text[: token.place.start]}({own}){text[token.place.end :]}"
            text = f"{response} ~ {text.strip().removeprefix('~')}"
        layout = self._lay_out(text)
        if deparse(layout.response) != response:
            raise FormulaError(f"{argument} must have the model's response, {response}, or none.")
        offsets = set(map(deparse, layout.offsets)).difference(map(deparse, self._layout.offsets))
        if offsets or layout.intercept < self.frame.intercept:
            raise FormulaError(
                f"{argument} cannot change the offset or the intercept. Set those in the first fit."
            )
        groupings = {special.name for special in self._layout.specials}
        if any(special.name not in groupings for special in layout.specials):
            raise FormulaError(f"{argument} cannot add groups. Fit the first model with them.")
        terms = self._note(layout)
        size = len(self.frame.y) if self._keep is None else np.count_nonzero(self._keep)
        for name in layout.columns:
            complete = self.frame.table.complete_rows([name], self._keep)
            has_gaps = complete is not None and np.count_nonzero(complete) < size
            # A term such as impute(x) loses no rows.
            if has_gaps and (lost := self._learn(terms).n_missing):
                raise DataError(
                    f"{name!r} is missing in {lost:,} of the model's rows, and models on different "
                    "rows cannot be compared. Fit the first model to the rows that have it, or "
                    f"leave it out of {argument}."
                )
        return terms
