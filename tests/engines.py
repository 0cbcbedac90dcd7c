"""Each export, run in its real engine: a model and a pandas table in, an array out."""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnx
import polars as pl
import psycopg
import pyarrow as pa
import pytest

POSTGRES_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "O": "text"}


def create(data, types):
    names = ['"' + name.replace('"', '""') + '"' for name in data]
    columns = [f"{name} {types(dtype)}" for name, dtype in zip(names, data.dtypes, strict=True)]
    return f"CREATE TEMP TABLE data (place integer, {', '.join(columns)})"


def records(data):
    """Rows with their position first. A float's NaN stays NaN, and other gaps are NULL."""
    columns = [pa.array(data[name], from_pandas=data[name].dtype != float) for name in data]
    return list(zip(range(len(data)), *(column.to_pylist() for column in columns), strict=True))


def fetch(connection, sql, data):
    """A value for each row, or a row of them for each class."""
    is_query = sql.startswith(("WITH", "SELECT"))
    query = sql if is_query else f"SELECT place, {sql} FROM data"
    rows = connection.execute(f"{query} ORDER BY place").fetchall()
    return flat(np.array([row[1 + is_query * data.shape[1] :] for row in rows], dtype=float))


def flat(values):
    return values[:, 0] if values.shape[1] == 1 else values


def in_duckdb(model, data, **options):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        table = pa.table(list(zip(*records(data), strict=True)), names=["place", *data])
        connection.from_arrow(table).create("data")
        return fetch(connection, model.to_sql("duckdb", **options), data)


def in_sqlite(model, data, **options):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(create(data, lambda dtype: ""))
        connection.executemany(f"INSERT INTO data VALUES (?{', ?' * data.shape[1]})", records(data))
        return fetch(connection, model.to_sql("sqlite", **options), data)


def in_postgresql(model, data, **options):
    if not (server := os.environ.get("FASTLOGIT_TEST_POSTGRES")):
        pytest.skip("FASTLOGIT_TEST_POSTGRES names no server; .ci/postgres starts one")
    with psycopg.connect(server) as connection:
        connection.execute(create(data, lambda dtype: POSTGRES_TYPES[dtype.kind]))
        with connection.cursor().copy("COPY data FROM STDIN") as copy:
            for record in records(data):
                copy.write_row(record)
        return fetch(connection, model.to_sql("postgresql", **options), data)


def in_polars(model, data, **options):
    frame = pl.from_pandas(data, nan_to_null=False)
    return flat(frame.select(model.to_polars(**options)).to_numpy())


def in_onnxruntime(model, data, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        model.to_onnx(path, **options)
        content = path.read_bytes()
    onnx.checker.check_model(content, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    inputs = {
        column.name: data[column.name].to_numpy(object, na_value="")
        if column.type == "tensor(string)"
        else data[column.name].to_numpy(float, na_value=np.nan)
        for column in session.get_inputs()
    }
    return session.run(None, inputs)[0]


SQL_ENGINES = [in_duckdb, in_sqlite, in_postgresql]
ENGINES = [*SQL_ENGINES, in_polars, in_onnxruntime]
