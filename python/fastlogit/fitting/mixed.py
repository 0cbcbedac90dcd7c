"""From a model frame with random effects to a result."""

from collections.abc import Iterator

from ..design.frame import ModelFrame
from ..design.random import RandomDesign
from ..likelihoods.marginal import UnboundedError
from ..likelihoods.mixed import LATENT_VARIANCES, FittedGrouping, MixedLikelihood, MixedOptimum
from ..results.groups import GroupEffects
from ..results.parameters import Estimates
from ..results.result import FitResult
from ..results.training import Training
from ..util.arrays import read_only
from ..util.errors import DataError, FormulaError, SeparationError, UnsupportedError, listing
from .glm import layout_of, settings_of, statistics_of
from .options import FitOptions
from .relations import relations_of
from .separation import complete_separation, with_separation

_REMEDY = "Leave such a term out"


def estimate_mixed(frame: ModelFrame, options: FitOptions, nodes: int | None) -> FitResult:
    """Maximise the marginal likelihood. `nodes` is None for as many as the answer needs."""
    if not frame.groupings:
        raise FormulaError(
            "the formula has no random effect, such as (1 | clinic). Add one, or call fl.glm."
        )
    if frame.weight_type == "sampling":
        raise UnsupportedError(
            "a mixed model cannot take sampling weights: it would need one for each group as well "
            "as each row. Fit fl.glm and call robust(cluster=...), or if the weights are counts, "
            'pass weight_type="frequency".'
        )
    rows = MixedLikelihood(frame, options.link, nodes, options.threads)
    if nodes not in (None, 1) and not rows.is_scalar:
        raise DataError(
            "quadrature needs a model with a single random effect, such as (1 | clinic). Leave "
            "nodes out, for Laplace's approximation."
        )
    try:
        fit = rows.fit()
    except SeparationError as error:
        raise complete_separation(frame, error.args[1], rows.plain, remedy=_REMEDY) from None
    except UnboundedError:
        forced = " nodes=1 gives what Laplace's approximation makes of it." * (nodes != rows.nodes)
        raise SeparationError(
            f"with the effects of {listing([design.name for design in rows.designs])}, the terms "
            f"separate the classes of {frame.response.name} almost completely, so the variance "
            "among groups is too large to estimate. Use fewer terms or random effects, and look "
            f"for extreme values in the variables that have random slopes.{forced}"
        ) from None

    relations = relations_of(rows.plain, fit.plain, frame) if fit.aliased else ()
    coefficients, root = read_only(fit.coefficients), read_only(fit.root)
    estimates = Estimates(layout_of(frame, options), coefficients, root, relations)
    estimates = with_separation(estimates, fit.separation, frame, _REMEDY)
    rank = len(fit.root) - len(relations) + rows.n_variances
    statistics = statistics_of(frame, rows.plain, fit.deviance, rank, fit.iterations)
    return FitResult(
        frame.plan,
        frame.formula,
        frame.response,
        settings_of(frame, options)._replace(
            nodes=nodes, remarks=tuple(_remarks(rows, fit, options.link))
        ),
        estimates,
        statistics._replace(nodes=fit.nodes),
        Training(rows, fit, frame, options.threads),
        tuple(_effects(frame, *pair) for pair in zip(rows.designs, fit.groupings, strict=True)),
    )


def _remarks(rows: MixedLikelihood, fit: MixedOptimum, link: str) -> Iterator[str]:
    """Name the approximation, and any covariance at the edge of its range: lme4's singular fit."""
    if fit.nodes > 1:
        yield f"The likelihood is by adaptive Gauss-Hermite quadrature, with {fit.nodes} nodes."
    elif sum(found.mean_variance for found in fit.groupings) < LATENT_VARIANCES[link]:
        yield "The likelihood is by Laplace's approximation."
    else:
        yield (
            "The likelihood is by Laplace's approximation, which at so large a variance is "
            "accurate only if most groups have many rows of each outcome."
        )
    for design, found in zip(rows.designs, fit.groupings, strict=True):
        for block in design.blocks:
            factor = found.factor[block.start : block.stop, block.start : block.stop]
            names = listing(design.names[block.start : block.stop])
            if not factor.any():
                yield (
                    f"The variance of {names} by {design.name} is estimated as 0: the groups "
                    "differ no more than chance would make them."
                )
            elif not factor.any(axis=0).all():
                yield (
                    f"The effects of {names} by {design.name} are estimated as perfectly "
                    "correlated: fewer random effects would fit as well."
                )


def _effects(frame: ModelFrame, design: RandomDesign, found: FittedGrouping) -> GroupEffects:
    return GroupEffects.of(
        design.grouping,
        frame.table,
        read_only(found.modes),
        terms=design.terms,
        covariance=read_only(found.factor @ found.factor.T),
        errors=read_only(found.errors),
        blocks=tuple(map(len, design.blocks)),
        mean_variance=found.mean_variance,
    )
