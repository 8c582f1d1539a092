"""The networks that the benchmark runs, as ONNX models with seeded weights and inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array: TypeAlias = NDArray[np.generic]


@dataclass(frozen=True)
class Model:
    proto: onnx.ModelProto
    feed: dict[str, Array]


@dataclass(frozen=True)
class Value:
    """A tensor in a graph under construction. `width` is its channels, or its last extent."""

    name: str
    width: int


class Graph:
    def __init__(self) -> None:
        self._random = np.random.default_rng(1)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._feed: dict[str, Array] = {}

    def feed(self, data: Array, width: int) -> Value:
        name = f"input{len(self._feed)}"
        self._feed[name] = data
        return Value(name, width)

    def rows(self, *shape: int) -> Value:
        return self.feed(self._random.standard_normal(shape, dtype=np.float32), shape[-1])

    def image(self, channels: int, side: int) -> Value:
        return Value(self.rows(1, channels, side, side).name, channels)

    def distinct_rows(self, count: int, limit: int) -> Value:
        return self.feed(self._random.choice(limit, (count, 1), replace=False), 1)

    def constant(self, data: Array) -> Value:
        name = f"weight{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(data, name))
        return Value(name, 0)

    def weight(self, shape: Sequence[int], fan_in: int = 1) -> Value:
        """Scaled so that activations keep their size from layer to layer."""
        return self.constant(self._random.standard_normal(shape, dtype=np.float32) / np.float32(fan_in**0.5))

    def apply(self, operator: str, *operands: Value, **attributes: int | str | list[int]) -> Value:
        name = f"value{len(self._nodes)}"
        node = helper.make_node(operator, [operand.name for operand in operands], [name])
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self._nodes.append(node)
        return Value(name, operands[0].width)

    def linear(self, x: Value, width: int) -> Value:
        product = self.apply("MatMul", x, self.weight((x.width, width), x.width))
        return Value(self.apply("Add", product, self.weight((width,))).name, width)

    def convolve(self, x: Value, filters: int, window: int, step: int = 1, groups: int = 1) -> Value:
        taps = (x.width // groups, window, window)
        operands = (x, self.weight((filters, *taps), prod(taps)), self.weight((filters,), 100))
        result = self.apply("Conv", *operands, strides=[step, step], pads=[window // 2] * 4, group=groups)
        return Value(result.name, filters)

    def relu(self, x: Value) -> Value:
        return self.apply("Relu", x)

    def model(self, result: Value) -> Model:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
            for name, data in self._feed.items()
        ]
        outputs = [helper.make_tensor_value_info(result.name, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "benchmark", inputs, outputs, self._weights)
        proto = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        return Model(onnx.shape_inference.infer_shapes(proto), self._feed)


def built(define: Callable[[Graph], Value]) -> Callable[[], Model]:
    def build() -> Model:
        graph = Graph()
        return graph.model(define(graph))

    return build


def inverted_residual(g: Graph) -> Value:
    x = g.image(24, 56)
    expanded = g.relu(g.convolve(x, 144, 1))
    filtered = g.relu(g.convolve(expanded, 144, 3, groups=144))
    return g.apply("Add", g.convolve(filtered, 24, 1), x)


def residual_norm(g: Graph) -> Value:
    total = g.apply("Add", g.rows(1024, 768), g.rows(1024, 768))
    return g.apply("LayerNormalization", total, g.weight((768,)), g.weight((768,)))


def gated_unit(g: Graph) -> Value:
    gate = g.rows(1024, 1024)
    swish = g.apply("Mul", gate, g.apply("Sigmoid", gate))
    return g.relu(g.apply("Add", g.apply("Mul", swish, g.rows(1024, 1024)), g.weight((1024,))))


def attention(g: Graph) -> Value:
    query, key, value = g.rows(12, 256, 64), g.rows(12, 256, 64), g.rows(12, 256, 64)
    logits = g.apply("MatMul", query, g.apply("Transpose", key, perm=[0, 2, 1]))
    weights = g.apply("Softmax", g.apply("Mul", logits, g.constant(np.array(0.125, np.float32))))
    return g.apply("MatMul", weights, value)


def scatter_add(g: Graph) -> Value:
    return g.apply("ScatterND", g.rows(16384, 64), g.distinct_rows(8192, 16384), g.rows(8192, 64), reduction="add")


def resnet18(g: Graph) -> Value:
    stem = g.relu(g.convolve(g.image(3, 224), 64, 7, step=2))
    x = g.apply("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        step = filters // x.width
        branch = g.convolve(g.relu(g.convolve(x, filters, 3, step)), filters, 3)
        x = g.relu(g.apply("Add", branch, x if step == 1 else g.convolve(x, filters, 1, step)))
    return g.linear(g.apply("Flatten", g.apply("GlobalAveragePool", x)), 1000)


def minilm() -> Model:
    """all-MiniLM-L6-v2 with its published weights, on one sentence of 128 tokens."""
    from huggingface_hub import hf_hub_download

    proto = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for value in (*proto.graph.input, *proto.graph.output):
        batch, tokens = value.type.tensor_type.shape.dim[:2]
        batch.dim_value, tokens.dim_value = 1, 128
    words = np.random.default_rng(1).integers(1000, 30000, (1, 128))
    return Model(proto, {"input_ids": words, "attention_mask": words * 0 + 1, "token_type_ids": words * 0})


MODELS: dict[str, Callable[[], Model]] = {
    "matmul": built(lambda g: g.linear(g.rows(1024, 1024), 1024)),
    "gemv": built(lambda g: g.linear(g.rows(1, 2048), 2048)),
    "mlp": built(lambda g: g.linear(g.apply("Gelu", g.linear(g.rows(128, 768), 3072)), 768)),
    "conv": built(lambda g: g.relu(g.convolve(g.image(64, 56), 64, 3))),
    "mobile_block": built(inverted_residual),
    "softmax": built(lambda g: g.apply("Softmax", g.rows(1024, 1024))),
    "add_norm": built(residual_norm),
    "elementwise": built(gated_unit),
    "attention": built(attention),
    "scatter_add": built(scatter_add),
    "resnet18": built(resnet18),
    "minilm": minilm,
}
