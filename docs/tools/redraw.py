"""Redraws the pictures that a page saves, by running its code: python docs/tools/redraw.py PAGE"""

import contextlib
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

from examples import run_page

IMAGES = Path(__file__).resolve().parents[1] / "images"

matplotlib.rcParams["savefig.dpi"] = 80
for page in [Path(name).resolve() for name in sys.argv[1:]]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        run_page(page)
        for picture in Path(scratch).glob("*.png"):
            with Image.open(picture) as image:
                # A palette makes the file about a third of the size.
                small = image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
                small.save(IMAGES / picture.name, optimize=True)
