"""Where results go, and their JSON."""

import contextlib
import json
import math
import sys
from collections.abc import Iterator, Mapping
from typing import IO, Any

from ..util.atomic import atomic_path


@contextlib.contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """Standard output for "-", or else a file that appears whole."""
    if path == "-":
        yield sys.stdout.buffer
        return
    with atomic_path(path) as scratch, open(scratch, "wb") as file:
        yield file


def plain(value: Any) -> Any:
    """A value in JSON's types. JSON has no NaN or infinity, so those become null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), indent=2, allow_nan=False))
