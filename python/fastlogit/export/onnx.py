"""Steps as an ONNX graph, in float64."""

from __future__ import annotations

import collections
import functools
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import __version__
from ..util.errors import require
from .program import translate
from .steps import Intervals, LevelKey, Step, Target

if TYPE_CHECKING:
    from ..results.result import FitResult

TARGET = Target("ONNX", fixes_types=True)
# The first versions in which Equal takes strings.
OPSETS = {"": 19, "ai.onnx.ml": 3}
IR_VERSION = 9
OPERATORS = {
    "*": "Mul",
    "/": "Div",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "==": "Equal",
    "negate": "Neg",
    "power": "Pow",
    "ln": "Log",
}
# A string tensor has no null. These are the empty string and what onnxruntime makes of Python's.
MISSING_TEXT = ("", "None", "nan", "<NA>")


def serialized(model: FitResult, type: str, unseen: str) -> bytes:
    """The content of the model's ONNX file."""
    guards, results, name, *_ = translate(model, TARGET, type, unseen)
    names = [column.name for column in model.plan.inputs]
    graph = Graph(names)
    helper, types = graph.onnx.helper, graph.onnx.TensorProto

    values = [graph.spell(result) for result in results.values()]
    # Which text is missing depends on all the text that the model names, so those tests come last.
    tests = [graph.spell(guard) for guard in sorted(guards, key=lambda g: g.op == "present")]
    passed = graph.fold("And", [*dict.fromkeys(tests), graph.constant([True])])
    output = name
    while output in names:
        output += "_"
    values = [graph.node("Where", passed, value, graph.constant(np.nan)) for value in values]
    shape: list[str | int] = ["rows" if names else 1]
    if list(results) != [name]:
        values = [graph.node("Unsqueeze", value, graph.constant([1])) for value in values]
        shape.append(len(values))
    graph.nodes.append(helper.make_node("Concat", values, [output], axis=-1))

    inputs = [
        helper.make_tensor_value_info(
            name, types.STRING if kind == "text" else types.DOUBLE, ["rows"]
        )
        for name, kind in model.plan.inputs
    ]
    outputs = [helper.make_tensor_value_info(output, types.DOUBLE, shape)]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "fastlogit", inputs, outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="fastlogit",
        producer_version=__version__,
        doc_string=model.formula or "",
    )
    helper.set_model_props(proto, {"columns": json.dumps(list(results))})
    return bytes(proto.SerializeToString())


def is_near_one(step: Step) -> bool:
    return step.is_constant and bool(0 < abs(step.detail - 1) < 1e-6)


def text_columns(value: Step) -> Iterator[str]:
    """The columns that a step's text may come from."""
    if value.kind == "text":
        if value.op == "column":
            yield value.detail.name
        for branch in value.args:
            yield from text_columns(branch)


class Graph:
    """Nodes in the order that they are needed. Each method gives the name of a tensor."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.onnx = require("onnx", "onnx")
        self.nodes: list[Any] = []
        self.made: dict[object, str] = {}
        self.named_text: dict[str, set[Any]] = collections.defaultdict(set)
        """For each text column, the values that the model compares it with."""
        self.prefix = "step_"
        while any(name.startswith(self.prefix) for name in inputs):
            self.prefix += "_"

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        node = self.onnx.helper.make_node(operator, inputs, [], **attributes)
        identity = node.SerializeToString()
        if identity not in self.made:
            self.made[identity] = f"{self.prefix}{len(self.nodes)}"
            node.output.append(self.made[identity])
            self.nodes.append(node)
        return self.made[identity]

    def fold(self, operator: str, inputs: Sequence[str]) -> str:
        return functools.reduce(functools.partial(self.node, operator), inputs)

    def constant(self, value: Any) -> str:
        array = np.array(value, dtype=object if isinstance(value, str) else None)
        return self.node("Constant", value=self.onnx.numpy_helper.from_array(array))

    def gather(self, table: Any, index: str) -> str:
        return self.node("Gather", self.constant(table), index)

    def spell(self, step: Step) -> str:
        if step not in self.made:
            self.made[step] = self.code(step, [self.spell(arg) for arg in step.args])
            self.note_text(step)
        return self.made[step]

    def note_text(self, step: Step) -> None:
        if step.op == "in":
            compared = [(step.args[0], step.detail)]
        elif step.op == "select":
            keyed = zip(step.args, step.detail[0], strict=True)
            compared = [(value, key.values) for value, key in keyed if isinstance(key, LevelKey)]
        else:
            return
        for value, texts in compared:
            for name in text_columns(value):
                self.named_text[name].update(texts)

    def code(self, step: Step, args: list[str]) -> str:
        match step.op:
            case "constant":
                return self.constant(step.detail)
            case "column":
                return str(step.detail.name)
            case "named" | "scope":
                return args[0]
            case "typed":
                return self.constant(True)
            case "present":
                named = self.named_text[step.detail.name]
                markers = [text for text in MISSING_TEXT if text not in named]
                if step.detail.kind != "text" or not markers:
                    return self.constant(True)
                return self.node("Less", self.encode(args[0], markers), self.constant(0))
            case "absent" if step.detail[0].kind == "text":
                markers = [text for text in MISSING_TEXT if text not in step.detail[1]]
                return (
                    self.found(self.encode(args[0], markers)) if markers else self.constant(False)
                )
            case "absent":
                return self.node("IsNaN", *args)
            case "coalesce":
                return self.node("Where", self.node("IsNaN", args[0]), args[1], args[0])
            # onnxruntime drops an Add or a Sub of a constant that is 0 as a float32, and a Mul
            # or a Div by one that is 1. It leaves a Sum alone, and doubling is exact.
            case "+":
                return self.node("Sum", *args)
            case "-":
                return self.node("Sum", args[0], self.node("Neg", args[1]))
            case "*" | "/" if near := [at for at, arg in enumerate(step.args) if is_near_one(arg)]:
                args[near[0]] = self.constant(2 * step.args[near[0]].detail)
                undo = 2.0 if (step.op, near[0]) == ("/", 1) else 0.5
                return self.node("Mul", self.node(OPERATORS[step.op], *args), self.constant(undo))
            case "!=":
                return self.node("Not", self.node("Equal", *args))
            case "cos":
                # Not every onnxruntime has it for float64. It is 1 - 2 sin(x / 2)^2.
                sine = self.node("Sin", self.node("Mul", args[0], self.constant(0.5)))
                twice = self.node("Add", sine, sine)
                return self.node("Sub", self.constant(1.0), self.node("Mul", twice, sine))
            case "in":
                return self.found(self.position(args[0], LevelKey(step.detail)))
            case "where" if step.kind == "condition":
                # onnxruntime's Where takes no booleans.
                test, yes, no = args
                otherwise = self.node("And", self.node("Not", test), no)
                return self.node("Or", self.node("And", test, yes), otherwise)
            case "select":
                return self.select(args, *step.detail)
        return self.node(OPERATORS.get(step.op, step.op.capitalize()), *args)

    def found(self, position: str) -> str:
        return self.node("GreaterOrEqual", position, self.constant(0))

    def select(self, values: list[str], keys: tuple[LevelKey | Intervals, ...], table: Any) -> str:
        # Each axis gains a first entry of NaN, for the position -1.
        table = np.pad(table, (1, 0), constant_values=np.nan)
        strides = np.cumprod([1, *table.shape[:0:-1]])[::-1]
        offsets = [
            self.node("Mul", self.position(value, key), self.constant(stride))
            for value, key, stride in zip(values, keys, strides, strict=True)
        ]
        return self.gather(
            table.ravel(), self.fold("Add", [*offsets, self.constant(strides.sum())])
        )

    def position(self, value: str, key: LevelKey | Intervals) -> str:
        """The entry that a key leads each row to, or -1."""
        if isinstance(key, Intervals):
            return self.search(value, key)
        if isinstance(key.values[0], str):
            return self.encode(value, key.values)
        levels, order = np.unique(np.array(key.values, dtype=float), return_index=True)
        nearest = self.search(value, Intervals(levels[1:].tolist()))
        exact = self.node("Equal", value, self.gather(levels, nearest))
        return self.node("Where", exact, self.gather(order, nearest), self.constant(-1))

    def encode(self, text: str, values: Sequence[str]) -> str:
        values = list(dict.fromkeys(values))
        return self.node(
            "LabelEncoder",
            text,
            domain="ai.onnx.ml",
            keys_strings=values,
            values_int64s=range(len(values)),
            default_int64=-1,
        )

    def search(self, value: str, key: Intervals) -> str:
        """A binary search, unrolled. No value passes the NaNs that pad the breaks."""
        rounds = len(key.breaks).bit_length()
        breaks = np.full(2**rounds, np.nan)
        breaks[1 : len(key.breaks) + 1] = key.breaks
        count = self.constant(0)
        for bit in reversed(range(rounds)):
            trial = self.node("Add", count, self.constant(1 << bit))
            comparison = "Greater" if key.right else "GreaterOrEqual"
            passes = self.node(comparison, value, self.gather(breaks, trial))
            count = self.node("Where", passes, trial, count)
        return count
