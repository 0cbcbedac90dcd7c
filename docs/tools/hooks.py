"""MkDocs hooks: add the reference, and put each example's real output below it."""

import base64
import contextlib
import re
import sys
import tempfile
from pathlib import Path

from mkdocs.structure.files import File

sys.path.insert(0, str(Path(__file__).parent))

import reference_pages
from examples import run_page

README = Path(__file__).parents[2] / "README.md"
CHANGELOG = README.with_name("CHANGELOG.md")


def on_files(files, config):
    home = README.read_text(encoding="utf-8").replace("](docs/", "](")
    home = home.replace("](CHANGELOG.md)", "](changelog.md)")
    files.append(File.generated(config, "index.md", content=home))
    changes = CHANGELOG.read_text(encoding="utf-8")
    files.append(File.generated(config, "changelog.md", content=changes))
    for title, names in reference_pages.sections().items():
        place = f"reference/{title.split()[0].lower()}.md"
        files.append(File.generated(config, place, content=reference_pages.page(title, names)))


def on_page_markdown(markdown, page, **_):
    if page.file.abs_src_path is not None:
        markdown = with_output(Path(page.file.abs_src_path))
    # The site has no copy of the repository's other files, so links to them become plain text.
    return re.sub(r"\[([^]]*)\]\((?:\.\./|LICENSE)[^)]*\)", r"\1", markdown)


def on_page_content(html, **_):
    """Docstrings mark names as Sphinx does."""
    return re.sub(r":(?:func|class|meth|attr):(?=<code>)", "", html)


def with_output(path):
    """The page, with what each block prints and draws, unless the page already shows that."""
    text = path.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        blocks = run_page(path, draw=True)
    for end, printed, pictures in reversed(blocks):
        following, added = text[end:].split("```python")[0], []
        if printed and "```text" not in following:
            added.append(f"```text\n{printed}\n```")
        if "![" not in following:
            encoded = (base64.b64encode(picture).decode() for picture in pictures)
            added += [f"![The example's picture](data:image/png;base64,{png})" for png in encoded]
        text = text[:end] + "".join(f"\n{part}\n" for part in added) + text[end:]
    return text
