"""A table as a Word document. Importing this imports python-docx."""

from collections.abc import Iterable
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Pt

from .markup import INDENT, Cells, one_line

# The width of a cell's margins and of a character, in points of the 9-point text.
_MARGINS, _CHARACTER = 12, 4.2


def write_table(path: str, cells: Cells, rule_before: int, notes: Iterable[str]) -> None:
    """Write a table with a journal's rules, and a heading row that repeats on every page."""
    document = docx.Document()
    style = document.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(9)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
    widths = [_MARGINS + _CHARACTER * max(map(len, own)) for own in zip(*cells, strict=True)]
    _fit_page(document.sections[0], widths)

    table = document.add_table(len(cells), len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)
    for number, (row, texts) in enumerate(zip(table.rows, cells, strict=True)):
        rules = ["top"] * (number in (0, 1, rule_before)) + ["bottom"] * (number == len(cells) - 1)
        for position, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            cell.width = Pt(widths[position])
            _fill(cell, text, is_heading=number == 0, is_label=position == 0, rules=rules)
    table.rows[0]._tr.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {nsdecls('w')}/>"))
    for note in notes:
        document.add_paragraph().add_run(one_line(note)).font.size = Pt(8)
    document.save(path)


def _fit_page(page: Any, widths: list[float]) -> None:
    """Turn the page if the table needs it, and then narrow the columns if it still does."""
    page.left_margin = page.right_margin = Inches(1)
    if sum(widths) > page.page_width.pt - 144:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    share = min(1, (page.page_width.pt - 144) / sum(widths))
    widths[:] = [share * width for width in widths]


def _fill(cell: Any, text: str, *, is_heading: bool, is_label: bool, rules: list[str]) -> None:
    (paragraph,) = cell.paragraphs
    paragraph.add_run(one_line(text.lstrip(INDENT))).bold = is_heading
    paragraph.alignment = WD_ALIGN_PARAGRAPH.LEFT if is_label else WD_ALIGN_PARAGRAPH.RIGHT
    paragraph.paragraph_format.left_indent = Pt(9 * (len(text) - len(text.lstrip(INDENT))))
    # python-docx has no call for a cell's borders.
    edges = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in rules)
    borders = parse_xml(f"<w:tcBorders {nsdecls('w')}>{edges}</w:tcBorders>")
    cell._tc.get_or_add_tcPr().append(borders)
