"""The progress bar of long jobs."""

import contextlib
import sys
from collections.abc import Callable, Iterator

PATIENCE_SECONDS = 0.5


@contextlib.contextmanager
def progress(
    description: str, total: int | None = None, unit: str = "rows"
) -> Iterator[Callable[[int], object]]:
    """A function to call with each amount of work done.

    The bar shows only on a terminal and once the job proves slow, and is erased at the end.
    """
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=total is None or total > 9999,
        delay=PATIENCE_SECONDS,
        leave=False,
    ) as bar:
        yield bar.update
