import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastlogit as fl
from fastlogit.data.split import assign_folds

COLUMNS = {"row": list(range(131)), "y": ["poor"] * 33 + ["good"] * 98}
FRAME = pd.DataFrame(COLUMNS, index=np.arange(131)[::-1] * 10)


def test_each_class_gives_its_share():
    train, test = fl.split(FRAME, "y", train=0.7, seed=88)
    assert train["y"].value_counts().to_dict() == {"good": 69, "poor": 23}
    assert train["row"].is_monotonic_increasing
    pd.testing.assert_frame_equal(pd.concat([train, test]).sort_values("row"), FRAME)


@pytest.mark.parametrize(
    "make", [dict, pl.DataFrame, pa.table, lambda c: pd.DataFrame(c).astype({"y": "category"})]
)
def test_a_seed_gives_the_same_rows_in_any_library(make):
    data = make(COLUMNS)
    for ours, expected in zip(
        fl.split(data, "y", seed=3), fl.split(FRAME, "y", seed=3), strict=True
    ):
        assert type(ours) is type(data)
        assert np.asarray(ours["row"]).tolist() == expected["row"].tolist()


def test_an_array_is_split_by_values_beside_it():
    train, _ = fl.split(np.arange(262).reshape(-1, 2), COLUMNS["y"], seed=3)
    assert (train[:, 0] // 2).tolist() == fl.split(FRAME, "y", seed=3)[0]["row"].tolist()


@pytest.mark.parametrize("stratify", [None, "y", "row"])
def test_every_row_has_its_chance(stratify):
    chosen = [fl.split(COLUMNS, stratify, train=0.5, seed=seed)[0]["row"] for seed in range(100)]
    assert {len(rows) for rows in chosen} == {66}
    times = np.bincount(np.concatenate(chosen), minlength=131)
    assert 25 < times.min() <= times.max() < 75


def test_missing_values_are_a_stratum():
    train, _ = fl.split(pl.DataFrame({"y": [1, None] * 20}), "y", seed=0)
    assert train["y"].null_count() == 15


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((FRAME, "Y"), {}, "Did you mean 'y'"),
        ((FRAME, "y"), {"train": 75}, "between 0 and 1"),
        ((FRAME, "y"), {"train": 0.999}, "empty"),
        ((FRAME, [0, 1]), {}, "has 2 values"),
        ((FRAME, FRAME["y"].sort_index()), {}, "index"),
        (("data.csv", "y"), {}, "Read the data first"),
    ],
)
def test_bad_input_is_explained(arguments, options, message):
    with pytest.raises(fl.DataError, match=message):
        fl.split(*arguments, **options)


def test_folds_share_rows_and_events_evenly():
    events = np.arange(103) % 9 == 0
    fold = assign_folds(events, 5, seed=1)
    assert np.ptp(np.bincount(fold)) <= 1
    assert np.ptp(np.bincount(fold[events])) <= 1
    assert (fold == assign_folds(events.astype(float), 5, seed=1)).all()
    assert (fold != assign_folds(events, 5, seed=2)).any()


def test_groups_stay_together_and_every_fold_gets_events():
    groups = np.arange(400) // 4 * 2
    events = np.arange(400) % 80 == 0
    fold = assign_folds(events, 5, groups=groups, seed=1)
    assert (fold.reshape(-1, 4) == fold[::4, None]).all()
    assert np.bincount(fold).tolist() == [80] * 5
    assert np.bincount(fold[events]).tolist() == [1] * 5
    with pytest.raises(fl.DataError, match="100 groups cannot fill 101 folds"):
        assign_folds(events, 101, groups=groups)


def test_each_of_very_many_strata_gives_its_share():
    strata = np.random.default_rng(0).permutation(160_000) // 4
    train, _ = fl.split(strata, strata, train=0.75, seed=1)
    assert (np.bincount(train) == 3).all()
