"""The parts of a page of HTML that needs no other file. All text is escaped here."""

from __future__ import annotations

import io
import re
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any

from ..util.errors import require

_MOST_ROWS = 300
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { margin-bottom: 0 }
h2 { margin-top: 2.5rem; border-bottom: 2px solid #1f77b4 }
nav a { margin-right: 1.2rem; color: #17629a }
pre { background: #f5f7f9; padding: 1rem; font-size: 13px; line-height: 1.35 }
pre, .wide { overflow-x: auto }
.figures { display: flex; flex-wrap: wrap; gap: .5rem; align-items: flex-start }
img { max-width: 100% }
.note { color: #57606a }
@media print { nav { display: none } h2, h3 { break-after: avoid } }
"""


def document(title: str, subtitle: str, sections: Mapping[str, Iterable[str]]) -> str:
    """The whole page. `sections` holds HTML under each heading."""
    links = "".join(f'<a href="#{name.lower()}">{name}</a>' for name in sections)
    lines = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
        f"<h1>{escape(title)}</h1>\n<p><code>{escape(subtitle)}</code></p>\n<nav>{links}</nav>",
    ]
    for name, parts in sections.items():
        lines += [f'<h2 id="{name.lower()}">{name}</h2>', *parts]
    return "\n".join([*lines, "</body>\n</html>\n"])


def heading(text: str) -> str:
    return f"<h3>{escape(text)}</h3>"


def note(text: object) -> str:
    return f'<p class="note">{escape(str(text))}</p>'


def printed(result: object) -> str:
    """A result as it prints."""
    return f"<pre>{escape(str(result))}</pre>"


def frame(table: Any) -> str:
    """A DataFrame or a record array, with any heading, sentences and notes that it has."""
    from ..text.frame import ResultTable

    if table.ndim == 1:
        table = ResultTable(table).set_index(table.dtype.names[0])
    elif not isinstance(table, ResultTable):
        table = ResultTable(table)
    return f'<div class="wide">{table._html(_MOST_ROWS)}</div>'


def picture(draw: Callable[..., object], description: str, size: tuple[float, float]) -> str:
    """What `draw(ax=...)` draws, as an image, so that no text in it can act as the page's HTML."""
    svg = io.StringIO()
    # Text stays text, so the browser's fonts show scripts that matplotlib's lack.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "fastlogit", "font.size": 9}
    with require("matplotlib", "plot").rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently|constrained_layout")
        figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
        ax = figure.add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax=ax)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    content = b64encode(re.sub(r"[\x00-\x08\x0b-\x1f]", " ", svg.getvalue()).encode()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{content}">'


def side_by_side(pictures: Iterable[str]) -> str:
    return f'<div class="figures">{"".join(pictures)}</div>'
