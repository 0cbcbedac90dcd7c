"""Where results go, and their JSON."""

import contextlib
import json
import math
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from ..util.atomic import atomic_path

_SYNC_SECONDS = 0.1


@contextlib.contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """Standard output for "-", or else a file that appears whole."""
    if path == "-":
        yield sys.stdout.buffer
        return
    with atomic_path(path) as scratch, open(scratch, "wb") as file, _syncing(file):
        yield file


@contextlib.contextmanager
def _syncing(file: IO[bytes]) -> Iterator[None]:
    """Send a file to the disk as it is written, so that the last sync has little to wait for."""
    is_written = threading.Event()

    def sync() -> None:
        while os.path.isfile(file.name) and not is_written.wait(_SYNC_SECONDS):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1, "fastlogit-sync") as pool:
        syncing = pool.submit(sync)
        try:
            yield
        finally:
            is_written.set()
    syncing.result()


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
