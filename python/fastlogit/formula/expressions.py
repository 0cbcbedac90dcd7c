"""Works out what a variable stands for. Nothing in a formula is ever run as Python."""

from ..util.errors import suggestion
from . import factors, functions
from . import stateful as learnt
from .arguments import Call
from .operators import apply, chain
from .parser import Node
from .values import CONSTANTS, Constant, Curve, Scope, Value, within_limits

_FUNCTIONS = functions.FUNCTIONS | learnt.FUNCTIONS | factors.FUNCTIONS
_NUMPY_NAMES = {
    **{name: name for name in ("log", *functions.POINTWISE)},
    "ceil": "ceiling",
    "minimum": "pmin",
    "maximum": "pmax",
    "where": "ifelse",
}
_FUNCTIONS |= {f"np.{name}": _FUNCTIONS[ours] for name, ours in _NUMPY_NAMES.items()}
_PACKAGES = ("base", "stats", "splines")
_MISPLACED = {
    "offset": "offset() must be a term of its own, as in y ~ x + offset(z).",
    "strata": "strata() must be a term of its own, as in case ~ x + strata(set).",
    "cbind": "cbind(successes, failures) can only be the response.",
}
_INSTEAD = {
    **dict.fromkeys(("s", "rcs", "cr", "pspline"), "For a smooth curve, write ns(x, df = 4)."),
    **dict.fromkeys(("paste", "paste0"), "To cross factors, write interaction(a, b)."),
    "is.na": "A row with a missing value is left out, so mark and fill the gaps in the data first.",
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
    advice = suggestion(name, [*_FUNCTIONS, *_MISPLACED]) or " Compute it as a column first."
    if name in _INSTEAD:
        advice = f" {_INSTEAD[name]}"
    return f"formulas have no function {name!r}.{advice}"
