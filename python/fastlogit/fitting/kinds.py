"""Fits of the same kind as a model, to other columns or other weights.

This is the one place where inference tells the kinds of model apart.
"""

from __future__ import annotations

from dataclasses import replace

from ..data.matrix import design_of
from ..data.table import Table
from ..design.frame import ModelFrame
from ..plan.schema import Plan
from ..results.result import FitResult
from ..results.training import Training, likelihood_of
from .absorbed import estimate_absorbed
from .conditional import estimate_conditional
from .glm import estimate
from .mixed import estimate_mixed
from .options import FitOptions


def fit_like(frame: ModelFrame, like: FitResult, threads: int | None) -> FitResult:
    """A fit to these rows with the settings of `like`, and the likelihood's own covariance."""
    settings = like.settings
    options = FitOptions(like.link, firth=settings.firth, threads=threads, family=settings.family)
    if like.is_mixed:
        return estimate_mixed(frame, options, settings.nodes)
    if settings.family == "conditional":
        return estimate_conditional(frame, options)
    return (estimate_absorbed if like.groups else estimate)(frame, options)


def frame_with_plan(frame: ModelFrame, plan: Plan) -> ModelFrame:
    """The same rows, weights and offset under another plan of the same raw columns."""
    if isinstance(table := frame.table, Table):
        design = table.design(plan.compiled, frame.keep)[0]
    else:
        places = {term.name: place for place, term in enumerate(frame.plan.terms)}
        if len(plan.terms) < len(places):
            table = table[:, [places[term.name] for term in plan.terms]]
        design = design_of(table, plan.intercept)
    return replace(frame, design=design, table=table, given_plan=plan, intercept=plan.intercept)


def training_with_plan(model: FitResult, training: Training, plan: Plan) -> Training:
    """The model's rows under another plan, not yet fitted."""
    if training.passes is not None:
        passes = training.passes.with_plan(plan)
        return training._replace(rows=passes.rows(), fit=None, passes=passes)
    frame = frame_with_plan(training.in_memory("a fit with other columns"), plan)
    rows = likelihood_of(frame, model, training.threads)
    return training._replace(rows=rows, fit=None, frame=frame)
