"""Where the tests find outside data and R's answers."""

import json
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

TESTS = Path(__file__).parent
TUTORIAL_DATA = TESTS.parents[1] / "shared" / "data"


def tutorial_file(name):
    """The tutorials' data belongs to others, so it lies beside the checkout, if anywhere."""
    path = TUTORIAL_DATA / name
    if not path.exists():
        pytest.skip(f"the tutorials' data is not at {TUTORIAL_DATA}")
    return path


def tutorial_data(name, **options):
    return pd.read_csv(tutorial_file(f"{name}.csv"), **options)


def tutorial_split(name, rows):
    data = tutorial_data(name)
    train = data.iloc[tutorial_data(rows)["row"] - 1]
    return train, data.drop(train.index)


@cache
def r_answers(name):
    """What `tests/r/<name>.R` wrote."""
    return json.loads((TESTS / "r" / f"{name}.json").read_text(encoding="utf-8"))
