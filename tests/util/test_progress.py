import io
import time

import pytest

from fastlogit.util import progress


@pytest.mark.parametrize("terminal", [True, False])
def test_the_bar_shows_on_a_terminal_only(monkeypatch, terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.01)
    with progress.progress("Refitting", total=7, unit="folds") as advance:
        time.sleep(0.15)
        advance(3)
    shown = stderr.getvalue()
    assert ("Refitting" in shown and "3/7" in shown) if terminal else shown == ""
