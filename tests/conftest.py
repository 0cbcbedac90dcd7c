import pytest
from hypothesis import settings

from fastlogit.fitting import glm as estimate

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(params=["automatic", "stable"])
def either_solve(request, monkeypatch):
    """Runs a test twice: the second time, every column is orthogonalised, needed or not."""

    class Stable:
        def __init__(self, rows):
            self.rows = rows

        def __getattr__(self, name):
            return getattr(self.rows, name)

        def fit(self, *arguments, **options):
            return self.rows.fit(*arguments, **options, stable=True)

    if request.param == "stable":
        rows_of = estimate.rows_of
        monkeypatch.setattr(estimate, "rows_of", lambda *given: Stable(rows_of(*given)))
