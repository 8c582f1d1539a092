"""A small model with its inputs, and the variants that are made of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import onnx
from onnx import helper, numpy_helper

NEWEST = onnx.defs.onnx_opset_version()
# The newest operator set that every recent ONNX Runtime runs.
NEWEST_IN_RUNTIME = 22
RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Value:
    array: np.ndarray
    is_weight: bool = False
    # Stays float32 when the rest of its case becomes float16.
    is_single: bool = False
    # The sizes that the model declares, if some are symbolic.
    dims: tuple[int | str, ...] | None = None

    @property
    def weight(self) -> Value:
        return replace(self, is_weight=True)

    @property
    def single(self) -> Value:
        return replace(self, is_single=True)

    def named(self, *dims: int | str) -> Value:
        return replace(self, dims=dims)


def real(*shape: int, low: float = -3, high: float = 3) -> Value:
    """Random float32 values that float16 holds exactly, and that compress well."""
    values = np.round(RANDOM.uniform(low, high, shape) * 64) / 64
    return Value(np.asarray(values, np.float32))


def whole(*shape: int, low: int = -9, high: int = 9, dtype: str = "int32") -> Value:
    return Value(np.asarray(RANDOM.integers(low, high, shape, endpoint=True), dtype))


def byte(*shape: int) -> Value:
    return whole(*shape, low=0, high=255, dtype="uint8")


def flags(*shape: int) -> Value:
    return whole(*shape, low=0, high=1, dtype="bool")


def given(values: object, dtype: object = "float32") -> Value:
    return Value(np.asarray(values, dtype))


def fixed(values: object, dtype: object = "float32") -> Value:
    return given(values, dtype).weight


Oracle = Literal["reference", "runtime"]


@dataclass(frozen=True)
class Case:
    """`nodes` is in ONNX's text syntax. The model's outputs are those of its last node."""

    nodes: str
    values: dict[str, Value]
    opset: int
    oracle: Oracle
    # Whether it also has a variant with NaN and infinities in its first input, and one in float16.
    special: bool
    half: bool
    functions: tuple[str, ...] = ()
    variant: str = "plain"
    # For a float16 variant, the same case in float32.
    original: Case | None = field(default=None, repr=False)

    def model(self) -> onnx.ModelProto:
        graph = onnx.parser.parse_graph(f"case () => () {{ {self.nodes} }}")
        for name, value in self.values.items():
            if value.is_weight:
                graph.initializer.append(numpy_helper.from_array(value.array, name))
            else:
                code = helper.np_dtype_to_tensor_dtype(value.array.dtype)
                graph.input.append(helper.make_tensor_value_info(name, code, value.dims or value.array.shape))
        graph.output.extend(helper.make_empty_tensor_value_info(name) for name in graph.node[-1].output if name)
        functions = [onnx.parser.parse_function(text) for text in self.functions]
        domains = {node.domain for node in graph.node} - {""}
        sets = [helper.make_opsetid("", self.opset), *(helper.make_opsetid(name, 1) for name in sorted(domains))]
        return helper.make_model(graph, opset_imports=sets, functions=functions, ir_version=10)

    def inputs(self) -> dict[str, np.ndarray]:
        return {name: value.array for name, value in self.values.items() if not value.is_weight}

    def variants(self) -> Iterator[Case]:
        yield self
        if self.special:
            name, first = next(iter(self.values.items()))
            array = first.array.copy()
            array.flat[[1, array.size // 2, array.size - 2]] = [np.nan, np.inf, -np.inf]
            yield replace(self, values={**self.values, name: replace(first, array=array)}, variant="special")
        if self.half:
            values = {name: in_type(value, np.float16) for name, value in self.values.items()}
            rounded = {name: in_type(value, np.float32) for name, value in values.items()}
            yield replace(self, values=values, variant="float16", original=replace(self, values=rounded))


def in_type(value: Value, dtype: type) -> Value:
    if value.is_single or value.array.dtype not in (np.float16, np.float32):
        return value
    return replace(value, array=value.array.astype(dtype))


CASES: list[Case] = []


def case(
    nodes: str,
    *,
    opset: int | None = None,
    oracle: Oracle = "reference",
    special: bool = True,
    half: bool = True,
    functions: tuple[str, ...] = (),
    **values: Value | list[int] | int,
) -> None:
    """Adds a case. Plain integers are int64 weights. Only a case whose first value is float32 has variants."""
    wrapped = {name: v if isinstance(v, Value) else fixed(v, "int64") for name, v in values.items()}
    first = next(iter(wrapped.values()), None)
    is_real = first is not None and first.array.dtype == np.float32
    opset = opset or (NEWEST if oracle == "reference" else NEWEST_IN_RUNTIME)
    CASES.append(Case(nodes, wrapped, opset, oracle, special and is_real, half and is_real, functions))


def runtime_case(nodes: str, *, special: bool = False, half: bool = True, opset: int | None = None, **values: Value | list[int] | int) -> None:
    """A case that only ONNX Runtime runs, or runs as specified. What it does with a NaN is seldom defined."""
    case(nodes, opset=opset, oracle="runtime", special=special, half=half, functions=(), **values)
