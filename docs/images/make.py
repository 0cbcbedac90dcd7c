"""Redraws the guide's pictures by running its code: python docs/images/make.py"""

import contextlib
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from test_docs import run_page  # noqa: E402

matplotlib.use("Agg")
matplotlib.rcParams["savefig.dpi"] = 80
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    run_page(HERE.parent / "guide.md")
    for picture in Path(scratch).glob("*.png"):
        with Image.open(picture) as image:
            # A palette makes the file about a third of the size.
            small = image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
            small.save(HERE / picture.name, optimize=True)
