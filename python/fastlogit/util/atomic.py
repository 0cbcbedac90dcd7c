"""Output files that appear whole or not at all."""

import contextlib
import os
import stat
from collections.abc import Iterator

from .checks import check_path


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[str]:
    """A scratch path to write to, which replaces `path` only if the block succeeds.

    The scratch path ends as `path` does, for writers that choose a format by the extension.
    A device or a pipe cannot be replaced, so it is given as it is.
    """
    check_path(path)
    if os.path.exists(path) and not os.path.isfile(path):
        yield os.fspath(path)
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    scratch = os.path.join(folder, f".{os.urandom(6).hex()}-{os.path.basename(path)[-50:]}")
    try:
        open(scratch, "x").close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with contextlib.suppress(FileNotFoundError):
            os.chmod(scratch, stat.S_IMODE(os.stat(target).st_mode))
        yield scratch
        with open(scratch, "rb+") as written:
            os.fsync(written.fileno())
        os.replace(scratch, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(scratch)
