"""Writes recorded.jsonl: small calls of Relax's operators, with the results that TVM 0.27 gives.

Run it with a Python that has TVM and NumPy. The operands of a call are named a, b, c and so on.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tvm

rng = np.random.default_rng(0)


def f(*shape, dtype="float32"):
    return (rng.integers(-16, 17, shape) / 8).astype(dtype)


def positive(*shape):
    return (rng.integers(1, 17, shape) / 8).astype("float32")


def distinct(*shape):
    return (rng.permutation(np.prod(shape)).reshape(shape) / 4 - 1).astype("float32")


def i(values, dtype="int64"):
    return np.array(values, dtype)


# Class, score and corners.
DETECTIONS = i([[[0, 0.6, 0, 0, 4, 4], [0, 0.9, 0, 1, 4, 4], [1, 0.7, 0, 0, 4, 4], [0, 0.5, 5, 5, 6, 6], [1, 0.8, 3, 3, 9, 9], [-1, 1, 0, 0, 1, 1]]], "float32")


def calls():
    for name in "abs negative square sign floor ceil trunc round exp sigmoid erf sin cos tan atan sinh cosh tanh asinh".split():
        yield f"R.{name}(a)", f(2, 3)
    for name in "log sqrt rsqrt".split():
        yield f"R.{name}(a)", positive(5)
    for call in ["R.asin(a)", "R.acos(a)", "R.atanh(a)"]:
        yield call, f(5) / 4
    yield "R.acosh(a)", positive(5) + 1
    for name in "isnan isinf isfinite".split():
        yield f"R.{name}(R.divide(a, b))", i([0, 1, -1, 2], "float32"), i([0, 0, 0, 1], "float32")
    for name in "relu relu6 silu gelu gelu_tanh selu leakyrelu softplus softmax log_softmax batch_flatten".split():
        yield f"R.nn.{name}(a)", f(2, 2, 3) * 4
    for name in "add subtract multiply divide floor_divide mod floor_mod maximum minimum".split():
        yield f"R.{name}(a, b)", f(2, 1, 3), i([[0.75], [-1.25]], "float32")
        yield f"R.{name}(a, b)", i([7, -7, 7, -7], "int32"), i([2, 2, -2, -2], "int32")
    for name in "equal not_equal less less_equal greater greater_equal".split():
        yield f"R.{name}(a, b)", i([1, 2, 3], "uint8"), i([2], "uint8")
    for name in "bitwise_and bitwise_or bitwise_xor left_shift right_shift".split():
        yield f"R.{name}(a, b)", i([12, -7, 255], "int16"), i([3, 1, 6], "int16")
    for name in "logical_and logical_or logical_xor".split():
        yield f"R.{name}(a, b)", i([0, 0, 1, 1], "bool"), i([0, 1, 0, 1], "bool")
    for name in "sum prod max min mean variance std".split():
        yield f"R.{name}(a, axis=[0, -1], keepdims=True)", f(2, 3, 2)
        yield f"R.{name}(a)", f(2, 3)
    for name in "argmax argmin".split():
        yield f"R.{name}(a, axis=0)", distinct(3, 4)
        yield f"R.{name}(a, keepdims=True)", distinct(3, 4)
    yield from [
        ("R.logical_not(a)", i([0, 1], "bool")),
        ("R.bitwise_not(a)", i([0, 200], "uint8")),
        ("R.power(a, b)", positive(4), f(4)),
        ("R.power(a, R.const(2.0, 'float32'))", f(4)),
        ("R.atan2(a, b)", f(4), f(4)),
        ("R.log_add_exp(a, b)", f(4), f(4)),
        ("R.astype(a, 'int8')", f(6) * 3),
        ("R.clip(a, -0.5, 1.0)", f(6)),
        ("R.where(a, b, c)", i([[1], [0]], "bool"), f(3), f(2, 3)),
        ("R.quantize(a, b, c, axis=0, out_dtype='int8')", f(2, 4) * 9, i([0.1, 0.7], "float32"), i([3, -2], "int8")),
        ("R.dequantize(a, b, c)", i([[-128, 5], [127, 0]], "int8"), positive(2), i([3, -2], "int8")),
        ("R.nn.prelu(a, b)", f(2, 3), f(3)),
        ("R.full((2, 2), a, 'int32')", i(2.5, "float32")),
        ("R.full_like(a, b)", f(3), f()),
        ("(R.zeros((2,), 'int8'), R.ones((2,), 'float64'), R.zeros_like(a), R.ones_like(a))", f(2)),
        ("(R.eye(2, 3, 1), R.eye_like(a))", f(3, 2)),
        ("(R.tril(a, -1), R.triu(a, 1))", f(2, 3, 3)),
        ("(R.arange(5), R.arange(7, 0, -3), R.arange(0.5, 2.0, 0.5))",),
        ("R.one_hot(a, R.prim_value(5), R.prim_value(1), 3, axis=0)", i([2, 0])),
        ("R.hamming_window(5, False, 0.54, 0.46, 'float32')",),
        ("R.meshgrid((a, b), indexing='xy')", f(2), f(3)),
        ("R.size(a)", f(2, 3)),
        ("R.reshape(a, (0, -1))", f(2, 3, 2)),
        ("(R.flatten(a), R.squeeze(a), R.expand_dims(a, [0, -1]))", f(2, 1, 2)),
        ("(R.permute_dims(a), R.permute_dims(a, [1, 2, 0]))", f(2, 3, 2)),
        ("R.broadcast_to(a, (2, 2, 3))", f(2, 1)),
        ("R.concat((a, b, a), axis=-1)", f(2, 1), f(2, 3)),
        ("R.stack((a, b, a), axis=1)", f(2), f(2)),
        ("R.split(a, 3)", f(7)),
        ("R.split(a, [1, 3], axis=1)", f(2, 4)),
        ("R.tile(a, [2, 1, 2])", f(2, 2)),
        ("(R.repeat(a, 2), R.repeat(a, 3, axis=0))", f(2, 2)),
        ("R.flip(a, 1)", f(2, 3)),
        ("R.reverse_sequence(a, b)", f(2, 4), i([3, 1])),
        ("R.layout_transform(a, lambda i, j: (j // 2, i, j % 2))", f(2, 4)),
        ("R.layout_transform(a, lambda i: (i // 4, i % 4), pad_value=2.0)", f(6)),
        ("R.strided_slice(a, [1, 0], [-1, 1], [-9, 99], [-2, 1])", f(3, 5)),
        ("R.dynamic_strided_slice(a, b, c, d)", f(3, 5), i([1, -1]), i([9, 0]), i([1, -2])),
        ("R.slice_scatter(a, b, 1, 5, 2, axis=1)", f(2, 5), f(2, 2)),
        ("R.nn.pad(a, [1, 0, 0, 2], pad_value=7.0)", f(2, 2)),
        *[(f"R.nn.pad(a, [0, 0, 2, 1], pad_mode='{mode}')", f(2, 3)) for mode in ["reflect", "replicate", "circular"]],
        ("R.take(a, b, axis=1)", f(2, 3), i([[2, 0], [1, 1]])),
        *[(f"R.take(a, b, mode='{mode}')", f(6), i([-8, 4, 9])) for mode in ["wrap", "clip"]],
        ("R.gather_elements(a, b, axis=1)", f(2, 3), i([[2, 0], [1, 1]])),
        ("R.gather_nd(a, b, batch_dims=1)", f(2, 3, 2), i([[2], [0]])),
        ("R.index_tensor(a, (b, c))", f(2, 3, 2), i([[1], [0]]), i([2, 0])),
        ("R.index_put(a, (b, c), d, accumulate=True)", f(2, 3), i([1, 1, 0]), i([2, 2, 0]), f(3)),
        *[(f"R.scatter_elements(a, b, c, axis=1, reduction='{mode}')", f(2, 3), i([[2, 0], [1, 0]]), f(2, 2)) for mode in ["update", "add", "max"]],
        ("R.scatter_nd(a, b, c, reduction='mul')", f(3, 2), i([[2], [0], [2]]), f(3, 2)),
        ("R.sum(a, axis=[])", f(3)),
        ("(R.cumsum(a), R.cumsum(a, axis=0, exclusive=True), R.cumprod(a, axis=1))", f(2, 3)),
        ("(R.collapse_sum_to(a, (3, 1)), R.collapse_sum_like(a, b))", f(2, 3, 2), f(2)),
        ("(R.sort(a, axis=0), R.argsort(a, descending=True))", distinct(3, 7)),
        ("R.topk(a, k=2, largest=False)", distinct(2, 5)),
        ("R.median(a, axis=[1])", distinct(2, 4)),
        ("R.median(a)", distinct(2, 3)),
        *[(f"R.bucketize(a, b, right={right})", i([0, 1, 2, 9], "float32"), i([1, 2, 4], "float32")) for right in [False, True]],
        ("R.nonzero(a)", i([[0, 3], [1, 0]])),
        ("R.unique(a)", i([3, 1, 3, 0, 1])),
        ("R.matmul(a, b)", f(2, 1, 2, 3), f(2, 3, 2)),
        ("(R.matmul(a, b), R.matmul(b, b))", f(2, 3), f(3)),
        ("R.matmul(a, a, out_dtype='int32')", i([[100, 90], [-80, 70]], "int8")),
        ("R.linear(a, b, c)", f(2, 3), f(4, 3), f(4)),
        ("R.outer(a, b)", f(2), f(3)),
        ("R.einsum((a, b), '...ij,jk->...ki')", f(2, 2, 3), f(3, 2)),
        ("R.einsum((a,), 'ii')", f(3, 3)),
        ("R.nn.attention(a, b, c, causal_mask='BottomRight')", f(1, 2, 2, 4), f(1, 3, 2, 4), f(1, 3, 2, 2)),
        ("R.nn.attention_bias(a, b, c, d, scale=T.float32(0.3))", f(1, 2, 1, 4), f(1, 3, 1, 4), f(1, 3, 1, 2), f(1, 1, 2, 3)),
        ("R.nn.conv1d(a, b, strides=2, padding=[2, 1], dilation=2)", f(1, 2, 7), f(3, 2, 2)),
        ("R.nn.conv2d(a, b, padding=[1, 0], groups=2)", f(1, 4, 3, 3), f(4, 2, 2, 2)),
        ("R.nn.conv2d(a, b, strides=[2, 1], padding=1, data_layout='NHWC', kernel_layout='HWIO')", f(1, 3, 3, 2), f(2, 2, 2, 3)),
        ("R.nn.conv3d(a, b)", f(1, 2, 2, 3, 3), f(2, 2, 2, 2, 1)),
        ("R.nn.conv1d_transpose(a, b, strides=3, padding=[1, 0], output_padding=1)", f(1, 2, 3), f(2, 2, 2)),
        ("R.nn.conv2d_transpose(a, b, strides=2, padding=1, groups=2)", f(1, 2, 2, 2), f(2, 2, 3, 3)),
        ("R.nn.conv3d_transpose(a, b)", f(1, 1, 2, 2, 2), f(1, 1, 2, 1, 2)),
        ("(R.nn.max_pool1d(a, 2, 2, ceil_mode=True), R.nn.avg_pool1d(a, 3, 2, 1))", f(1, 2, 5)),
        ("R.nn.max_pool2d(a, 2, padding=[1, 0, 0, 1], dilation=[1, 2], layout='NHWC')", f(1, 3, 4, 2)),
        *[(f"R.nn.avg_pool2d(a, 3, 2, 1, ceil_mode=True, count_include_pad={count})", f(1, 1, 4, 6)) for count in [False, True]],
        ("(R.nn.max_pool3d(a, 2), R.nn.avg_pool3d(a, 2), R.nn.adaptive_avg_pool3d(a, 1))", f(1, 1, 2, 3, 3)),
        ("R.nn.adaptive_avg_pool1d(a, 3)", f(1, 1, 7)),
        ("R.nn.adaptive_avg_pool2d(a, [3, 2], layout='NHWC')", f(1, 5, 4, 2)),
        ("R.nn.layer_norm(a, b, c, axes=[1, 2])", f(2, 2, 3), f(2, 3), f(2, 3)),
        ("R.nn.instance_norm(a, b, c, channel_axis=1, axes=[2])", f(2, 2, 3), f(2), f(2)),
        ("R.nn.group_norm(a, b, c, num_groups=2, channel_axis=1, axes=[2])", f(2, 4, 3), f(4), f(4)),
        ("R.nn.rms_norm(a, b)", f(2, 3), f(3)),
        *[(f"R.nn.batch_norm(a, b, c, d, e, axis=1, training={on})", f(2, 2, 3), f(2), f(2), f(2), positive(2)) for on in [False, True]],
        ("R.nn.cross_entropy_with_logits(a, b)", f(2, 3), f(2, 3)),
        *[(f"R.nn.nll_loss(a, b, c, '{mode}', 1)", f(3, 3), i([2, 1, 0]), positive(3)) for mode in ["mean", "sum", "none"]],
        *[(f"R.image.resize2d(a, (5, 2), method='{method}', coordinate_transformation_mode='{mode}')", f(1, 1, 3, 4))
          for method in ["nearest_neighbor", "linear", "cubic"] for mode in ["half_pixel", "align_corners", "asymmetric"]],
        ("R.image.resize3d(a, (3, 1, 3))", f(1, 1, 2, 2, 2)),
        *[(f"R.image.grid_sample(a, b, method='{method}', padding_mode='{padding}', align_corners={corners})", f(1, 1, 3, 4), f(1, 2, 2, 3) * 0.83)
          for method in ["nearest", "bilinear", "bicubic"] for padding, corners in [("zeros", True), ("border", False), ("reflection", False)]],
        ("R.image.affine_grid(a, (2, 3))", f(1, 2, 3)),
        *[(f"R.vision.roi_align(a, b, 2, 0.5, sample_ratio={ratio}, aligned={aligned}, mode='{mode}')", f(2, 1, 4, 5), i([[1, 0.5, 1, 9, 6], [0, 3, 3, 3.5, 4]], "float32"))
          for ratio, aligned, mode in [(2, False, "avg"), (-1, True, "avg"), (-1, False, "max")]],
        ("R.vision.roi_pool(a, b, 2, 0.5)", f(2, 1, 4, 5), i([[1, 0.5, 1, 9, 6], [0, 3, 3, 3.5, 4]], "float32")),
        ("R.vision.multibox_transform_loc(a, b, c, True, 0.3, (0.1, 0.2, 0.3, 0.4), False)", f(1, 3, 2), f(1, 8), positive(1, 2, 4) / 2),
        ("R.vision.get_valid_counts(a, 0.55)", DETECTIONS),
        *[(f"R.vision.non_max_suppression(a, b, c, {options})", DETECTIONS, i([5], "int32"), i([[9, 8, 7, 6, 5, 4]], "int32"))
          for options in ["-1", "2, force_suppress=True", "top_k=3", "return_indices=False", "return_indices=False, invalid_to_bottom=True"]],
    ]


def leaves(value):
    return [value.numpy()] if hasattr(value, "numpy") else [leaf for field in value for leaf in leaves(field)]


def encode(array):
    values = [float(f"{value:.7g}") for value in array.astype("float64").ravel()]
    return {"dtype": array.dtype.name, "shape": array.shape, "values": values}


def run(call, inputs):
    params = ", ".join(f"{name}: R.Tensor({array.shape}, '{array.dtype}')" for name, array in zip("abcde", inputs))
    module = tvm.script.from_source(f"@I.ir_module\nclass M:\n @R.function\n def main({params}):\n  y = {call}\n  return y")
    machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
    return leaves(machine["main"](*map(tvm.runtime.tensor, inputs)))


with open(Path(__file__).with_name("recorded.jsonl"), "w") as out:
    for call, *inputs in calls():
        inputs = [np.asarray(array) for array in inputs]
        try:
            case = {"call": call, "inputs": list(map(encode, inputs)), "expected": list(map(encode, run(call, inputs)))}
        except Exception as error:
            print("TVM cannot run", call, str(error)[-200:], file=sys.stderr)
        else:
            print(json.dumps(case, separators=(",", ":")), file=out)
