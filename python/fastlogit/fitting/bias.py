"""The remark on slopes that are biased because each level's effect rests on few rows.

With T rows to a level, maximum likelihood inflates the slopes by about 1 / (T − 1), however many
levels there are: the incidental parameter problem.
"""

from ..design.frame import ModelFrame
from ..results.result import FitResult

# Fewer levels than this are an ordinary factor, whose bias is that of any small sample.
_FEWEST_LEVELS = 10
# From this many rows to a level, the bias is below 5%.
_ENOUGH_ROWS = 20


def bias_remark(result: FitResult, frame: ModelFrame, levels: int, name: str) -> list[str]:
    """A sentence for the summary, if the effects of these `levels` bias the other coefficients."""
    trials = result.statistics.sample_size
    if frame.trials is not None and frame.weights is not None and frame.weight_type != "sampling":
        trials = float(frame.weights.sum())
    if levels < _FEWEST_LEVELS or trials >= _ENOUGH_ROWS * levels or not result.plan.terms:
        return []
    return [
        f"With only {trials / levels:.1f} observations for each fixed effect, the other "
        "coefficients are biased away from 0, however many levels there are. fl.conditional with "
        f"strata({name.replace(':', ', ')}) has no such bias."
    ]


def factor_bias_remarks(result: FitResult, frame: ModelFrame) -> tuple[str, ...]:
    """The same for a binomial model whose widest term is a factor, beside other terms."""
    if frame.design.n_columns <= _FEWEST_LEVELS or frame.formula is None:
        return ()
    if result.settings.firth or result.settings.family != "binomial" or len(frame.plan.terms) < 2:
        return ()
    widest = max(frame.plan.terms, key=lambda term: term.columns.stop - term.columns.start)
    if [variable["kind"] for variable in widest.variables] != ["factor"]:
        return ()
    (factor,) = widest.variables
    name = factor["expr"].get("column", widest.name)
    return tuple(bias_remark(result, frame, len(factor["levels"]), name))
