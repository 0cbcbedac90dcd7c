"""Dask DataFrames, on a cluster of worker processes."""

import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastlogit as fl
from fastlogit.data.sources import dask as cluster
from fastlogit.validation import chunked
from in_chunks import FORMULA, assert_same_fit, rows, write_parts


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit="2GB",
        ) as local,
        Client(local) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def data():
    return rows()


@pytest.fixture(scope="module")
def expected(data):
    return fl.glm(FORMULA, data)


@pytest.fixture(scope="module")
def frame(client, data, tmp_path_factory):
    return dd.read_parquet(write_parts(data, tmp_path_factory.mktemp("parts"), parts=8))


@pytest.fixture(scope="module")
def model(frame):
    return fl.glm(FORMULA, frame)


def test_partitions_with_their_own_levels_and_one_class_give_the_tables_fit(model, expected):
    assert_same_fit(model, expected)


def test_partitions_are_computed_once_if_there_is_room(client, data, model, tmp_path):
    def logged(part, path):
        with open(path, "a") as log:
            log.write("x" * (len(part) > 100))
        return part

    computed = {}
    for memory in (None, 0):
        log = tmp_path / str(memory)
        frame = dd.from_pandas(data, npartitions=4).map_partitions(logged, log)
        assert_same_fit(fl.glm(FORMULA, frame, memory=memory), model)
        computed[memory] = len(log.read_text())
    # The first partition is also read to see how large it is.
    assert computed[None] == 4 + 1
    assert computed[0] >= 3 * 4


def test_options_and_empty_partitions(data, frame):
    options = {"weights": "count", "offset": "share", "subset": "recent", "link": "probit"}
    formula = "y ~ ns(z, 3) + g"
    model = fl.glm(formula, frame[frame.g != "East"], **options)
    assert_same_fit(model, fl.glm(formula, data[data.g != "East"], **options))


@pytest.mark.parametrize("fit", [fl.multinomial, fl.ordinal])
def test_models_of_several_classes(data, frame, fit):
    model, expected = (fit("count ~ x + g", rows) for rows in (frame, data))
    assert_same_fit(model, expected)
    assert expected.evaluate(frame).to_dict() == pytest.approx(expected.evaluate(data).to_dict())
    np.testing.assert_allclose(expected.predict(frame).compute(), expected.predict(data))


def test_categories_that_dask_does_not_know(data, frame):
    coded = frame.astype({"g": "category"})
    assert not coded.g.cat.known
    assert_same_fit(fl.glm(FORMULA, coded), fl.glm(FORMULA, coded.compute()))


def test_inference_and_evaluation(data, frame, model, expected, monkeypatch):
    for result in (
        lambda m: m.drop1("g")["statistic"],
        lambda m: m.robust().se,
        lambda m: m.robust(cluster="school").se,
    ):
        np.testing.assert_allclose(result(model), result(expected), rtol=1e-3)
    exact = pytest.approx(expected.evaluate(data).to_dict())
    assert expected.evaluate(frame).to_dict() == exact
    monkeypatch.setattr(chunked, "EXACT_ROWS", 0)
    assert expected.evaluate(frame).to_dict() == exact


def test_predict_gives_a_lazy_column(client, data, expected):
    frame = dd.from_pandas(data, npartitions=3)
    lazy = expected.predict(frame)
    assert isinstance(lazy, dd.Series)
    pd.testing.assert_series_equal(
        frame.assign(p=lazy).compute().p, expected.predict(data), check_names=False
    )
    classes = expected.predict(frame, "class").compute()
    assert classes.fillna("").tolist() == expected.predict(data, "class").fillna("").tolist()
    intervals = expected.predict_interval(frame).compute()
    pd.testing.assert_frame_equal(intervals, expected.predict_interval(data))
    unknown = expected.predict(frame.assign(g=frame.g.replace("west", "new")))
    with pytest.raises(fl.DataError, match=r"in partition 2, .*'new'"):
        unknown.compute()


def test_faults_are_placed_among_all_the_rows(client, data):
    data = data.assign(text=np.arange(6000).astype(str))
    data.loc[4321, ["z", "text"]] = -1, "n/a"
    frame = dd.from_pandas(data, npartitions=4)
    with pytest.raises(fl.DataError, match="row 4321"):
        fl.glm("y ~ log(z)", frame)
    with pytest.raises(fl.DataError, match="row 4321 has 'n/a'"):
        fl.glm("y ~ text", frame)
    with pytest.raises(fl.UnsupportedError, match="subset= must be a column's name"):
        fl.glm("y ~ z", frame, subset=frame.x > 0)


def test_a_frame_that_changes_is_refused(frame):
    noisy = frame.map_partitions(lambda p: p.assign(x=np.random.default_rng().random(len(p))))
    with pytest.raises(fl.DataError, match="changed between two reads"):
        fl.glm(FORMULA, noisy, memory=0)


def test_partitions_of_nothing_but_none_suit_any_type(client, data):
    data = data.astype({"y": object, "g": object, "recent": object})
    data.loc[:1600, ["y", "g"]] = data.loc[4400:, "recent"] = None
    with dask.config.set({"dataframe.convert-string": False}):
        model = fl.glm("y ~ g + recent", dd.from_pandas(data, npartitions=4))
    assert_same_fit(model, fl.glm("y ~ g + recent", data))


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_no_cluster_is_needed(data, expected):
    with dask.config.set(scheduler="threads"):
        assert_same_fit(fl.glm(FORMULA, dd.from_pandas(data, npartitions=3)), expected)


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize("persist", [False, True])
def test_a_frame_of_files_numbers_its_rows_whether_persisted_or_not(
    client, data, expected, tmp_path, persist, memory
):
    data = data.assign(bad=np.where(data.index == 4321, -1, 1 + data.z))
    frame = dd.read_parquet(write_parts(data, tmp_path, parts=8))
    frame = frame.persist() if persist else frame
    assert_same_fit(fl.glm(FORMULA, frame, memory=memory), expected)
    with pytest.raises(fl.DataError, match="row 4321"):
        fl.glm("y ~ log(bad)", frame, memory=memory)


@pytest.mark.parametrize("persist", [False, True])
def test_partitions_are_believed_over_their_declared_types(client, data, persist):
    frame = dd.from_pandas(data[["y", "x", "recent"]], npartitions=3)
    frame = frame.map_partitions(lambda part: part, meta=frame._meta.astype({"recent": float}))
    model = fl.glm("y ~ x + recent", frame.persist() if persist else frame)
    assert_same_fit(model, fl.glm("y ~ x + recent", data))


@pytest.mark.parametrize("persist", [False, True])
def test_a_worker_killed_in_mid_fit_does_not_change_a_bit(client, frame, monkeypatch, persist):
    frame = frame.persist() if persist else frame
    model = fl.glm(FORMULA, frame)
    run, killed = cluster.run, []

    def run_and_kill(work, chunks, title, beside):
        if title != "Pass 3":
            return run(work, chunks, title, beside)

        def fatal(chunk):
            if os.getpid() == victim:
                os._exit(1)
            return work(chunk)

        holder = client.who_has(client.futures_of(chunks[0])).popitem()[1][0]
        victim = client.run(os.getpid)[holder]
        killed.append(victim)
        return run(fatal, chunks, title, beside)

    monkeypatch.setattr(cluster, "run", run_and_kill)
    survivor = fl.glm(FORMULA, frame)
    client.wait_for_workers(2)
    assert len(killed) == 1
    assert killed[0] not in client.run(os.getpid).values()
    assert survivor.coef.equals(model.coef)
    assert survivor.se.equals(model.se)


def test_a_column_that_is_declared_plain_has_its_partitions_type():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"k": np.resize([1, 5, 10], 600), "y": rng.integers(0, 2, 600)})
    parts = dd.from_pandas(data, npartitions=3)
    frame = parts.map_partitions(lambda part: part.astype({"k": "category"}), meta=data[:0])
    for memory in None, 0:
        assert fl.glm("y ~ k", frame, memory=memory).names == ("(Intercept)", "k5", "k10")


def test_a_model_that_needs_its_rows_in_memory_says_how_to_load_them():
    table = pd.DataFrame({"x": [0, 1] * 4, "y": [0, 1, 0, 1, 0, 1, 1, 0], "set": np.arange(8) // 2})
    with pytest.raises(fl.UnsupportedError, match=r"Pass data\.compute\(\)"):
        fl.conditional("y ~ x + strata(set)", dd.from_pandas(table, 2), memory="8 GB")
