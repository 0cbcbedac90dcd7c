"""The reference, made from the docstrings. Run this file to rewrite its index, docs/api.md."""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import fastlogit as fl
import fastlogit.sklearn

INDEX = Path(__file__).parents[1] / "api.md"
# What a model holds for the library's own use.
INTERNAL = {
    "by_coefficient",
    "columns",
    "covariance_root",
    "degrees_of_freedom",
    "estimates",
    "is_mixed",
    "family",
    "groups",
    "of",
    "offers",
    "plan",
    "quantile",
    "require",
    "response",
    "settings",
    "standard_errors",
    "statistics",
    "tests",
    "training",
}
# The functions that most readers look for. The others follow by name.
FIRST = ("glm", "multinomial", "ordinal", "conditional", "mixed", "elastic_net", "load")
INTRODUCTION = """\
# Every public name

These are the names after `import fastlogit as fl`. `help()` gives the arguments, the result and an
example for each, as does the reference in the site that `make docs` builds. Anything else is the
library's own, and may change.
"""


def members(owner):
    """A class's public methods and properties, without those of tuples, tables or estimators."""
    bases = [base for base in reversed(owner.__mro__) if base.__module__.startswith("fastlogit")]
    found = {name: value for base in bases for name, value in vars(base).items()}
    return {
        name: value
        for name, value in found.items()
        if not name.startswith("_")
        and name not in INTERNAL
        and (inspect.isroutine(value) or isinstance(value, property | cached_property))
        and not isinstance(value, classmethod)
    }


def sections():
    """For each section's title, its names and what they stand for."""
    public = {name: getattr(fl, name) for name in (*FIRST, *fl.__all__)}
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    errors = {name: value for name, value in classes.items() if issubclass(value, Exception)}
    plots = {f"plots.{n}": v for n, v in vars(fl.plots).items() if inspect.isfunction(v)}
    estimators = {f"sklearn.{n}": getattr(fastlogit.sklearn, n) for n in fastlogit.sklearn.__all__}
    return {
        "Functions": {name: value for name, value in public.items() if inspect.isfunction(value)},
        "Model": {f"model.{name}": value for name, value in sorted(members(fl.Model).items())},
        "Classes": {n: v for n, v in classes.items() if n not in errors and n != "Model"},
        "Plots": dict(sorted(plots.items())),
        "scikit-learn": estimators,
        "Errors and warnings": errors,
    }


def first_sentence(value):
    paragraph = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    plain = re.sub(r":\w+:`|``", "`", re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0])
    return plain.replace("|", "&#124;")


def index():
    lines = [INTRODUCTION]
    for title, names in sections().items():
        lines += [f"## {title}\n", "| name | what it is |", "| --- | --- |"]
        for name, value in names.items():
            own = ", ".join(f"`{each}`" for each in members(value)) if title == "Classes" else ""
            lines.append(f"| `{name}` | {first_sentence(value)}{f' It has {own}.' * bool(own)} |")
        lines.append("")
    return "\n".join(lines)


def page(title, names):
    """One section of the reference, in the notation of mkdocstrings."""
    lines = [f"# {title}"]
    for name, value in names.items():
        lines.append(f"## {name}")
        if isinstance(value, property | cached_property):
            lines.append(inspect.getdoc(value))
        elif inspect.isclass(value) and value.__module__ == "fastlogit._core":
            lines.append(inspect.getdoc(value))
            lines += [f"### {n}\n\n{as_markdown(v)}" for n, v in members(value).items()]
        else:
            source = inspect.unwrap(value)
            if inspect.isfunction(source):
                lines.append(f"```python\n{call(name, source)}\n```")
            lines.append(f"::: {source.__module__}.{source.__qualname__}")
    return "\n\n".join(lines)


def as_markdown(value):
    """The docstring of compiled code, which mkdocstrings cannot read."""
    text, _, example = inspect.getdoc(value).partition("Examples:\n")
    text = re.sub(r"^(Args|Returns):", r"**\1:**\n", text.replace("\n    ", "\n"), flags=re.M)
    return text + (example and f"```pycon\n{textwrap.dedent(example)}\n```")


def call(name, function):
    """The signature as a user writes it: without types, and for a method without the model."""
    parameters = list(inspect.signature(function).parameters.values())[name.startswith("model.") :]
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    line = f"{'' if name.startswith('model.') else 'fl.'}{name}{plain}"
    return textwrap.fill(line, 90, subsequent_indent="    ")


if __name__ == "__main__":
    INDEX.write_text(index(), encoding="utf-8")
