from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, final, overload

import numpy as np
from numpy.typing import NDArray

__version__: str

@final
class Design:
    @staticmethod
    def from_matrix(matrix: NDArray[Any], intercept: bool) -> Design: ...
    @staticmethod
    def from_csr(
        indptr: NDArray[np.int64],
        indices: NDArray[np.int32],
        data: NDArray[np.float64],
        n_columns: int,
        intercept: bool,
    ) -> Design: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_columns(self) -> int: ...

@final
class Column:
    @staticmethod
    def from_numpy(array: NDArray[Any], mask: NDArray[np.uint8] | None = None) -> Column | None: ...
    @staticmethod
    def from_objects(array: NDArray[Any], name: str, first_row: int) -> Column: ...
    @staticmethod
    def from_arrow(source: object, name: str) -> Column | None: ...
    def take(self, positions: NDArray[Any]) -> Column: ...
    def categories(self) -> list[Any]: ...
    @property
    def kind(self) -> str: ...
    def __len__(self) -> int: ...

@final
class Plan:
    def __new__(cls, json_text: str) -> Plan: ...
    def __getnewargs__(self) -> tuple[str]: ...
    def design(
        self, table: object, keep: NDArray[np.bool_] | None
    ) -> tuple[Design, NDArray[np.float64] | None]: ...

def complete_rows(
    table: object, names: list[str], keep: NDArray[np.bool_] | None
) -> NDArray[np.bool_] | None: ...
def evaluate_numbers(
    table: object,
    expr: dict[str, Any],
    keep: NDArray[np.bool_] | None,
    label: str,
    out: NDArray[np.float64],
) -> None: ...
def value_codes(
    table: object, expr: dict[str, Any], keep: NDArray[np.bool_] | None, label: str
) -> tuple[NDArray[np.uint32], NDArray[np.float64] | list[str]]: ...
def distinct_values(
    table: object, expr: dict[str, Any], keep: NDArray[np.bool_] | None, label: str
) -> tuple[list[Any], list[int], list[int]]: ...

@final
class Fit:
    @property
    def coefficients(self) -> NDArray[np.float64]: ...
    @property
    def aliased(self) -> list[int]: ...
    @property
    def separation(
        self,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]] | None: ...
    @property
    def deviance(self) -> float: ...
    @property
    def objective(self) -> float: ...
    @property
    def iterations(self) -> int: ...
    def covariance_root(self, thresholds: bool = True) -> NDArray[np.float64]: ...
    def threshold_root(self) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None: ...
    def standard_errors(self) -> NDArray[np.float64]: ...

@final
class Rows:
    def __new__(
        cls,
        design: Design,
        y: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
        offset: NDArray[np.float64] | None,
        trials: NDArray[np.float64] | None,
        link: str,
        threads: int | None,
        family: str = "binomial",
        classes: int = 2,
    ) -> Rows: ...
    @staticmethod
    def remote(
        like: Design,
        broadcast: Callable[[bytes], Iterable[bytes]],
        link: str,
        sample: Rows | None = None,
        family: str = "binomial",
        classes: int = 2,
    ) -> Rows: ...
    def serve(self, request: bytes) -> bytes: ...
    def fit(
        self,
        method: str = "irls",
        start: NDArray[np.float64] | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        *,
        fixed: Sequence[tuple[int, float]] | None = None,
        omitted: Sequence[int] | None = None,
        stable: bool = False,
        threads: int | None = None,
    ) -> Fit: ...
    def baseline(self) -> tuple[float, float, int, float]: ...
    def deviance_at(self, coefficients: NDArray[np.float64]) -> float: ...
    def recheck(self, fit: Fit) -> tuple[float, float]: ...
    def descend(
        self, start: Sequence[float], rate: float, steps: int, standardize: bool
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
    def relations(self, fit: Fit) -> list[tuple[list[int], list[float], float, float]]: ...

@final
class Marginal:
    def __new__(
        cls,
        rows: Rows,
        fit: Fit,
        groupings: Sequence[tuple[NDArray[np.uint32], int, Sequence[NDArray[np.float64]]]],
        free: Sequence[tuple[int, int]],
        held: Sequence[tuple[int, int, float]],
        threads: int | None,
    ) -> Marginal: ...
    def use_nodes(self, nodes: Sequence[tuple[float, float]]) -> None: ...
    def evaluate(self, at: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]: ...
    def gradients_around(
        self, at: NDArray[np.float64], steps: NDArray[np.float64]
    ) -> tuple[float, NDArray[np.float64]]: ...
    def average_information(self, at: NDArray[np.float64]) -> NDArray[np.float64]: ...
    def climb(
        self, start: NDArray[np.float64], root: NDArray[np.float64], most_steps: int
    ) -> tuple[NDArray[np.float64], int]: ...
    def effects(
        self, at: NDArray[np.float64]
    ) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]: ...

def row_values(
    rows: Rows, coefficients: NDArray[np.float64], kind: str
) -> tuple[NDArray[np.float64], float]: ...
def row_meat(
    rows: Rows, fit: Fit, leverage_power: int, weights_are_frequencies: bool
) -> tuple[NDArray[np.float64], int | None]: ...
def leverage(rows: Rows, fit: Fit) -> NDArray[np.float64]: ...
def binned_sums(
    x: NDArray[np.float64],
    edges: Sequence[float],
    weights: NDArray[np.float64] | None,
    columns: Sequence[NDArray[np.float64]],
) -> NDArray[np.float64]: ...
def group_codes(
    labels: Column, keep: NDArray[np.bool_] | None, threads: int | None
) -> tuple[NDArray[np.uint32], int]: ...
def cluster_request(fit: Fit, link: str) -> bytes: ...
def cluster_scores(
    request: bytes,
    design: Design,
    outcomes: tuple[NDArray[np.float64], NDArray[np.float64] | None, NDArray[np.float64] | None],
    codes: NDArray[np.uint32],
    count: int,
    threads: int | None,
) -> tuple[
    tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]], int, NDArray[np.float64]
]: ...
def score_axes(fit: Fit) -> NDArray[np.float64]: ...
def thread_count(cap: int | None) -> int: ...
def link_term(link: str, term: str, eta: NDArray[np.float64]) -> NDArray[np.float64]: ...
def design_product(
    design: Design,
    weights: NDArray[np.float64],
    coefficients: NDArray[np.float64],
    threads: int | None,
) -> NDArray[np.float64]: ...
def column_sums(
    design: Design, weights: NDArray[np.float64], threads: int | None
) -> NDArray[np.float64]: ...
def simd_level() -> str: ...
def fingerprint(table: object, names: list[str]) -> int: ...
def roc_area(
    events: NDArray[np.uint8], scores: NDArray[np.float64], weights: NDArray[np.float64] | None
) -> float: ...
def plain_roc_area(labels: object, scores: object) -> float | None: ...
def roc_curve(
    events: NDArray[np.uint8], scores: NDArray[np.float64], weights: NDArray[np.float64] | None
) -> list[NDArray[np.float64]]: ...
def roc_points(events: NDArray[np.uint8], scores: NDArray[np.float64]) -> NDArray[np.uintp]: ...

FORMAT_VERSION: int
LIMIT: float
DIRECTION_TOLERANCE: tuple[float, float]
RAY_TOLERANCE: tuple[float, float]

def limits(
    separation: object,
    starts: NDArray[np.uintp],
    positions: NDArray[np.uintp],
    weights: NDArray[np.float64],
    are_rows: bool,
) -> NDArray[np.float64]: ...
def essential_generators(rows: NDArray[np.float64]) -> list[int]: ...

@final
class Scorer:
    def __new__(
        cls,
        plan: Plan,
        estimates: tuple[Any, ...],
        link: str,
        unseen: str,
        spread: Sequence[float] = ...,
    ) -> Scorer: ...
    @overload
    def score(self, record: Mapping[str, Any]) -> float: ...
    @overload
    def score(self, record: Sequence[Mapping[str, Any]]) -> list[float]: ...
    @overload
    def contributions(self, record: Mapping[str, Any]) -> dict[str, float]: ...
    @overload
    def contributions(self, record: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    def __getnewargs__(self) -> tuple[Plan, tuple[Any, ...], str, str, list[float]]: ...

def predict_table(scorer: Scorer, table: object, request: tuple[Any, ...]) -> None: ...
def predict_records(scorer: Scorer, records: list[Any], linear: bool) -> NDArray[np.float64]: ...
def predict_matrix(
    estimates: tuple[Any, ...],
    intercept: bool,
    link: str,
    unseen: str,
    matrix: NDArray[Any] | Design,
    request: tuple[Any, ...],
) -> None: ...
def check_model(text: str) -> None: ...
def damaged_model(why: str) -> Exception: ...
def elastic_net(
    rows: Rows,
    penalties: list[float] | tuple[int, float],
    l1_ratio: float,
    factors: NDArray[np.float64],
    *,
    standardize: bool,
    tol: float,
    max_iter: int,
    start: NDArray[np.float64] | None = None,
    slope_tol: float = 0.0,
    threads: int | None = None,
) -> tuple[
    NDArray[np.float64], NDArray[np.float64], NDArray[np.float64], list[int], list[bool]
]: ...
def deviances(rows: Rows, coefficients: NDArray[np.float64]) -> NDArray[np.float64]: ...
def rank_of(rows: Rows, columns: Sequence[int]) -> int: ...
