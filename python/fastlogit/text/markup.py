"""Tables of text as HTML, Markdown and LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from . import rformat

Cells = Sequence[Sequence[str]]
"""Rows of cells, headings first. A cell that starts with `INDENT` is set in from the edge."""

INDENT = "\N{EM SPACE}"

_TABLE = (
    "border-collapse: collapse; border-top: 2px solid; border-bottom: 2px solid; margin: .6em 0; "
    "font-size: 13px; font-variant-numeric: tabular-nums"
)
_TEXT = "font-size: 13px; line-height: 1.35; margin: .6em 0"
_NOTE = "font-size: 12px; line-height: 1.4; margin: .25em 0; max-width: 60em"

# pdfLaTeX knows these only as mathematics.
_SIGNS = "≤≥≠≈∞αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_SIGN_NAMES = """le ge ne approx infty alpha beta gamma delta varepsilon zeta eta theta iota kappa
lambda mu nu xi pi rho sigma tau upsilon phi chi psi omega
Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After the end of a row, a bracket or a star would be read as that command's option.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # The default font encoding has a straight double quote only in its typewriter face.
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "†": r"\dag{}",
    INDENT: r"\quad{}",
    **{sign: f"$\\{name}$" for sign, name in zip(_SIGNS, _SIGN_NAMES.split(), strict=True)},
    "\N{MINUS SIGN}": "$-$",
    "×": r"$\times$",
}


def one_line(text: str) -> str:
    """Text with a space for each line break or other control character."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def html_table(cells: Cells, sides: str, rule_before: int | None = None) -> str:
    """A table with a journal's rules, one of them before the row `rule_before`.

    `sides` sets each column to the left (``<``) or the right (``>``). The styles are inline, so
    they survive in a notebook, in an email and when pasted into a word processor.
    """

    def row(number: int) -> str:
        tag, rule = "td" if number else "th", "; border-top: 1px solid"
        style = "padding: .2em .7em; white-space: nowrap" + rule * (number in (1, rule_before))
        aligns = ("left" if side == "<" else "right" for side in sides)
        texts = "".join(
            f'<{tag} style="text-align: {align}; {style}">{escape(text)}</{tag}>'
            for align, text in zip(aligns, cells[number], strict=True)
        )
        return f'<tr style="background: none">{texts}</tr>'

    body = "\n".join(map(row, range(1, len(cells))))
    return f'<table style="{_TABLE}">\n<thead>{row(0)}</thead>\n<tbody>\n{body}</tbody></table>'


def html_text(text: str) -> str:
    """Text that was laid out for a terminal."""
    return f'<pre style="{_TEXT}">{escape(text)}</pre>' if text else ""


def html_notes(notes: Iterable[str]) -> str:
    """The small print under a table."""
    return "".join(f'<p style="{_NOTE}">{escape(note)}</p>\n' for note in notes)


def in_notebook(html: str) -> str:
    """The class keeps notebooks from reading dollar signs in names as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">{html}</div>'


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#@])", r"\\\1", one_line(text)).replace(INDENT, "&emsp;")


def markdown_table(cells: Cells, sides: str) -> str:
    rows = [[*(f"| {markdown_text(text)}" for text in row), "|"] for row in cells]
    rows.insert(1, [*("| :--" if side == "<" else "| --:" for side in sides), "|"])
    return "\n".join(rformat.aligned(rows, "<" * len(rows[0])))


def latex_text(text: str) -> str:
    escaped = one_line(text).translate(str.maketrans(_LATEX))
    signed = re.sub(r"(^|[ (]|\\dag\{\})-(?=[0-9]|Inf)", r"\1$-$", escaped)
    # A pair of hyphens or commas would become one other character.
    return re.sub(r"([-,])(?=\1)", r"\1{}", signed)


def latex_table(cells: Cells, sides: str, rule_before: int) -> str:
    """A `tabular` with booktabs's rules, one of them before the row `rule_before`."""
    rows = [" & ".join(map(latex_text, row)) + r" \\" for row in cells]
    columns = sides.replace("<", "l").replace(">", "r")
    body = [rows[0], r"\midrule", *rows[1:rule_before], r"\midrule", *rows[rule_before:]]
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}"])
