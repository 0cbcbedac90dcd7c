"""Evaluates a formula's expressions. Nothing in a formula is ever run as Python."""

import difflib
import re

from . import binning, factors, functions, missing, splines, stateful
from .arguments import Call, Function
from .operators import apply, chain
from .parser import Node
from .values import CONSTANTS, Constant, Curve, Scope, Value, within_limits

_FUNCTIONS: dict[str, Function] = {
    name: function
    for module in (functions, stateful, splines, factors, missing, binning)
    for name, function in module.FUNCTIONS.items()
}
_NUMPY_NAMES = {
    **{name: name for name in ("log", "sign", "trunc", "round", *functions.POINTWISE)},
    "ceil": "ceiling",
    "minimum": "pmin",
    "maximum": "pmax",
    "where": "ifelse",
    "isnan": "is.na",
}
_FUNCTIONS |= {f"np.{name}": _FUNCTIONS[ours] for name, ours in _NUMPY_NAMES.items()}
_PACKAGES = ("base", "stats", "splines", "rms", "dplyr")
_MISPLACED = {
    "offset": "offset() must be a term of its own, as in y ~ x + offset(z).",
    "strata": "strata() must be a term of its own, as in case ~ x + strata(set).",
    "cbind": "cbind(successes, failures) can only be the response.",
}
_INSTEAD = {
    **dict.fromkeys(("s", "cr", "cc", "te", "pspline"), "For a smooth curve, write ns(x, df = 4)."),
    **dict.fromkeys(("paste", "paste0"), "To cross factors, write interaction(a, b)."),
    **dict.fromkeys(("isna", "isnull", "pd.isna", "pd.isnull", "is.null"), "Write is.na(x)."),
    **dict.fromkeys(
        ("fillna", "replace_na", "nvl", "ifnull"), "Write coalesce(x, 0) or impute(x)."
    ),
    **dict.fromkeys(("fct_lump", "fct_lump_min"), "Write lump(g, min_count = 50)."),
    **dict.fromkeys(("qcut", "pd.qcut", "ntile", "cut2"), "Write cut(x, quantile(x))."),
    **dict.fromkeys(("woe", "bin"), "For bins that fit the response, write bins(x)."),
    **dict.fromkeys(("clip", "np.clip"), "Write pmin(pmax(x, low), high)."),
    **dict.fromkeys(("i", "pd.Categorical"), "For a factor, write factor(x)."),
    "fct_relevel": 'Write relevel(g, ref = "b").',
    "pd.cut": "Write cut(x, breaks).",
    "pol": "Write poly(x, 2, raw = TRUE).",
    "cluster": "For clustered errors, fit without it and call model.robust(cluster=).",
    "trials": "For counts, write cbind(successes, failures) as the response.",
    "logit": "Write qlogis(p).",
    "expit": "Write plogis(x).",
    "ln": "Write log(x).",
    "droplevels": "Leave it out: unused levels are always dropped.",
    "between": "Write I(x >= low & x <= high).",
    "findInterval": "Write cut(x, breaks, right = FALSE).",
}


def evaluate(node: Node, scope: Scope) -> Value:
    """The value of a variable, or of a part of one."""
    value = _evaluate(node, scope)
    if isinstance(value, Constant):
        scope.spend(len(value.values), node)
    elif node.args:
        within_limits(value.expr, node)
    if isinstance(value, Curve):
        scope.spend(value.pieces.coefficients.size, node)
    return value


def _evaluate(node: Node, scope: Scope) -> Value:
    kind, text = node.kind, node.text
    if kind == "name" and text in scope.columns:
        return scope.columns[text]
    if kind == "number":
        return Constant((node.number,))
    if kind == "text":
        return Constant((text,), "text")
    if kind == "dot":
        raise node.error("'.' stands for the other columns only as a term, outside functions.")
    if kind in ("name", "keyword"):
        if text in CONSTANTS:
            return CONSTANTS[text]
        if kind == "name":
            raise node.error("a constant is needed here. A level goes in quotes.")
        raise node.error(f"a formula cannot make {text}. To leave rows out, pass subset=.")
    if kind == "call":
        package, _, name = text.rpartition("::")
        function = _FUNCTIONS.get(name if package in _PACKAGES else text)
        if function is None:
            raise node.error(_MISPLACED.get(text) or _no_such_function(text))
        return function.apply(Call(node, function.signature, scope, evaluate))
    values = scope.each(lambda arg: evaluate(arg, scope), node.args)
    if kind == "chain":
        return chain(node, values, scope)
    if kind == "group":
        return values[0]
    operands = [(values[0], node.args[0])]
    if text == "+":
        return apply("*", [*operands, (Constant((1.0,)), node)], node, scope)
    return apply("negate" if text == "-" else "!", operands, node, scope)


def _no_such_function(name: str) -> str:
    meant = [known for known in [*_FUNCTIONS, *_MISPLACED] if _is_slip(name, known)]
    advice = f"Did you mean {meant[0]!r}?" if meant else "Compute it as a column first."
    return f"formulas have no function {name!r}. {_INSTEAD.get(name, advice)}"


def _is_slip(typed: str, known: str) -> bool:
    """Whether a name is a mistyping of another. Short near names, as lag and log, are not."""
    if typed.startswith("np.") != known.startswith("np."):
        return False
    a, b = (re.sub(r"^np\.|[._]", "", name).casefold() for name in (typed, known))
    is_near = len(b) >= 5 and a[:1] == b[:1] and difflib.SequenceMatcher(None, a, b).ratio() > 0.84
    is_swap = sorted(a) == sorted(b) and sum(map(str.__ne__, a, b)) <= 2
    return is_swap or (is_near and not a[-1].isdigit() and not b[-1].isdigit())
