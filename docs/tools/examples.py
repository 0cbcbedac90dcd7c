"""Runs a page's ```python blocks, top to bottom in one namespace, and keeps what they show."""

import contextlib
import io
import re
from typing import NamedTuple

import matplotlib
from matplotlib import pyplot

BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.MULTILINE | re.DOTALL)


class Shown(NamedTuple):
    """What one block printed and drew."""

    end: int
    """Where the block ends in the page."""
    text: str
    pictures: list[bytes]


def run_page(page, draw=False):
    """Run in the current folder. Figures are rendered as PNG only if `draw` is set."""
    matplotlib.use("Agg")
    text, namespace, shown = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, []
    for block in BLOCK.finditer(text):
        # Blank lines make a traceback give the line's number in the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        try:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(source, page, "exec"), namespace)
            pictures = [png(pyplot.figure(number)) for number in pyplot.get_fignums() if draw]
        finally:
            pyplot.close("all")
        lines = (line.rstrip() for line in printed.getvalue().splitlines())
        shown.append(Shown(block.end(), "\n".join(lines), pictures))
    return shown


def png(figure):
    figure.savefig(content := io.BytesIO(), format="png", dpi=90, bbox_inches="tight")
    return content.getvalue()
