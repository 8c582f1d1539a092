"""Cases for the operators of ONNX's default domain. Rows of 19 have whole vectors and a tail."""

import ml_dtypes
import numpy as np

from case import Value, byte, case, fixed, flags, given, real, runtime_case, whole

NAN, INF = np.nan, np.inf


def elementwise() -> None:
    for name in """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor IsInf IsNaN Log Log1p Neg
            Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh""".split():
        case(f"y = {name}(x)", x=real(19))
    for name in ["Expm1", "Log1p"]:
        case(f"y = {name}(x) z = Div(y, x)", x=given([1e-8, -1e-6, 1e-3]), special=False, half=False)
    for name in "Add Sub Mul Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min".split():
        case(f"y = {name}(x, z)", x=real(2, 19), z=real(19))
        case(f"y = {name}(x, z)", x=whole(2, 3), z=whole(3, low=1))
    for name in ["Max", "Min", "Sum", "Mean"]:
        case(f"y = {name}(z, x, w)", x=real(19), z=real(19), w=fixed(1))
    for name in ["Max", "Min"]:
        case(f"y = {name}(x, w)", x=real(19), w=fixed(NAN), half=False)
    case("y = Sum(x, z, z)", x=given([2048]), z=given([1]), special=False)
    case("y = Mean(x, x)", x=given([60000]), special=False)
    for name in ["And", "Or", "Xor"]:
        case(f"y = {name}(x, z)", x=flags(2, 9), z=flags(9))
    for name in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        case(f"y = {name}(x, z)", x=whole(2, 9), z=whole(9))
    case("y = Not(x)", x=flags(9))
    case("y = BitwiseNot(x)", x=byte(9))
    for direction in ["LEFT", "RIGHT"]:
        case(f'y = BitShift<direction="{direction}">(x, z)', x=byte(9), z=whole(9, low=0, high=7, dtype="uint8"))
    for fmod in [0, 1]:
        case(f"y = Mod<fmod={fmod}>(x, z)", x=real(19), z=real(19, low=0.5))
        case(f"y = Mod<fmod={fmod}>(x, z)", x=whole(9), z=given([-4, 3, 5] * 3, "int32"))
    case("y = Pow(x, z)", x=real(19), z=given([0.5, 2, -1] * 6 + [0]))
    case("y = Pow(x, z)", x=real(19), z=fixed(3))
    case("y = Pow(x, z)", x=whole(9), z=whole(9, low=0, high=4))
    case("y = Where(c, x, z)", x=real(2, 9), c=flags(9), z=real(2, 1))
    case("y = IsInf<detect_negative=0>(x)", x=real(9))
    case("y = Clip(x, low, high)", x=real(19), low=fixed(-1), high=given(2))
    case("y = Clip<min=-1.0, max=1.5>(x)", x=real(19), opset=6)
    case("y = Cast<to=11>(x)", x=real(9))
    case("y = Cast<to=9>(x)", x=real(9))
    case("y = Cast<to=3>(x)", x=real(9), special=False)
    case("y = CastLike(x, z)", x=real(9), z=given([0], "float64"))
    case("y = BitCast<to=6>(x)", x=real(9), half=False)
    case("y = BitCast<to=5>(x)", x=given([1, NAN, -INF], "float16"))


def activations() -> None:
    for call in """Relu Sigmoid Softplus Softsign Mish HardSwish Gelu Gelu<approximate="tanh"> Elu<alpha=0.7> Selu
            Celu<alpha=1.3> LeakyRelu<alpha=0.1> HardSigmoid<alpha=0.3> ThresholdedRelu Swish<alpha=1.5>
            Shrink<bias=0.25,lambd=1.5>""".split():
        case(f"y = {call}(x)", x=real(19))
    for name in ["Softplus", "Mish", "Gelu", "Sigmoid"]:
        case(f"y = {name}(x)", x=given([12, 15, -5, -12]), special=False)
    case("y = Shrink<bias=1.5, lambd=2.5>(x)", x=whole(9))
    case("y = PRelu(x, slope)", x=real(2, 9), slope=real(9))
    case("y = GeGLU(x, z)", x=real(19), z=real(19))
    case("y = SwiGLU<alpha=0.5>(x, z)", x=real(19), z=real(19))


def symbolic_ones() -> None:
    row, rows = real(1, 5), real(3, 5)
    for first, second in [(row, rows), (rows, row), (rows, rows)]:
        case("t = Sub(x, z) y = Mul(t, x)", x=first.named("a", 5), z=second.named("b", 5), special=False, half=False)
    case("y = Add(x, w)", x=real(3, 1).named("a", "b"), w=rows.weight, special=False, half=False)
    case("y = Where(c, x, z)", c=flags(1, 5).named("a", 5), x=rows.named("b", 5), z=real(3, 1).named("c", "d"))
    case("y = MatMul(x, z)", x=real(1, 2, 3).named("a", 2, 3), z=real(4, 3, 2).named("b", 3, 2), special=False, half=False)
    case("y = Expand(x, shape)", x=row.named("a", 5), shape=[2, 4, 5], special=False, half=False)


def products() -> None:
    case("y = MatMul(x, w)", x=real(2, 5, 7), w=real(7, 19).weight)
    case("y = MatMul(x, w)", x=given(np.ones((1, 4096))), w=given(np.ones((4096, 1))), special=False)
    case("y = Gemm<alpha=0.3, beta=2.0, transA=1, transB=1>(x, w, b)", x=real(7, 5), w=real(3, 7), b=real(3))
    case("y = Gemm<alpha=0.5>(x, w)", x=whole(2, 3), w=whole(3, 2))
    case('y = Einsum<equation="bij,jk->bik">(x, w)', x=real(2, 4, 9), w=real(9, 2))
    case("y = GroupedMatMul<transB=1>(x, w, g, b)", x=real(5, 4), w=real(3, 2, 4), g=whole(5, 2, low=0, high=2, dtype="int64"), b=real(3, 2))
    case("y = Conv<pads=[1, 0, 1, 1], strides=[1, 2], group=2>(x, w, b)", x=real(1, 4, 5, 6), w=real(4, 2, 3, 2).weight, b=real(4).weight, oracle="runtime")
    case("y = Conv(x, w)", x=given(np.ones((1, 512, 3, 3))), w=fixed(np.ones((1, 512, 3, 3))), special=False)
    runtime_case('y = Conv<auto_pad="SAME_LOWER", strides=[2]>(x, w)', x=real(1, 2, 8).named(1, 2, "n"), w=real(3, 2, 3).weight)
    case("y = ConvTranspose<strides=[2, 1], pads=[1, 0, 0, 1]>(x, w, b)", x=real(1, 2, 3, 4), w=real(2, 3, 2, 2), b=real(3))
    deformed = {"x": real(2, 4, 4, 5), "w": real(4, 2, 2, 3), "at": real(2, 24, 2, 3, low=-1, high=1), "b": real(4), "m": real(2, 12, 2, 3)}
    case("y = DeformConv<group=2, offset_group=2, pads=[1, 0, 0, 2], strides=[2, 1], dilations=[1, 2]>(x, w, at, b, m)", **deformed, special=False)
    case("y = DeformConv(x, w, at)", x=given([[[[1, 2, 3, 4, NAN]] * 2]]), w=real(1, 1, 2, 2), at=given(np.full((1, 8, 1, 4), -0.25)), special=False)
    case('y, state = CausalConvWithState<activation="silu", dilation=2>(x, w, b, past)', x=real(2, 3, 5), w=real(3, 1, 3), b=real(3), past=real(2, 3, 4))
    case("y = Col2Im<pads=[0, 1, 0, 1], strides=[2, 1]>(x, image, block)", x=real(1, 8, 8), image=[4, 3], block=[2, 2])


def pools() -> None:
    image = real(1, 2, 5, 6)
    runtime_case("y = MaxPool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1>(x)", x=image)
    runtime_case("y = MaxPool<kernel_shape=[2], strides=[2]>(x)", x=given([[[1, INF, -INF, -2, 0, 3]]]))
    for order in [0, 1]:
        runtime_case(f"y, at = MaxPool<kernel_shape=[2, 2], pads=[1, 0, 0, 0], storage_order={order}>(x)", x=image)
    case("y = AveragePool<kernel_shape=[3, 2], pads=[1, 0, 1, 1]>(x)", x=image, oracle="runtime")
    case("y = LpPool<kernel_shape=[2, 2], p=3>(x)", x=real(1, 2, 4, 4, low=-200, high=200), oracle="runtime")
    for call in ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, ", "LpPool<"]:
        for side in ["UPPER", "LOWER"]:
            runtime_case(f'y = {call}kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_{side}">(x)', x=real(1, 2, 6, 4).named(1, 2, "h", 4))
    runtime_case('y = MaxPool<kernel_shape=[3, 1], strides=[2, 1], auto_pad="SAME_UPPER">(x)', x=whole(1, 2, 6, 2, high=-1, dtype="int8").named(1, 2, "h", 2))
    runtime_case("y = LpPool<kernel_shape=[2, 1], strides=[2, 3], ceil_mode=1>(x)", x=image.named(1, 2, "h", 6))
    for name in ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"]:
        case(f"y = {name}(x)", x=real(2, 4, 3, 3))
    case("y = MaxUnpool<kernel_shape=[2], strides=[2]>(x, at)", x=real(1, 2, 3), at=given([[[0, 3, 4], [7, 8, 11]]], "int64"))


def reductions() -> None:
    for name in "Sum Prod Max Min Mean L1 L2 SumSquare LogSum LogSumExp".split():
        case(f"y = Reduce{name}<keepdims=0>(x, axes)", x=real(5, 19, low=0.1, high=2), axes=[1])
    for name in ["Max", "Min"]:
        case(f"y = Reduce{name}<axes=[0]>(x)", x=real(3, 19), opset=13, half=False)
        case(f"y = Reduce{name}(x, axes)", x=Value(np.where(np.eye(75), NAN, 1).astype("float32")), axes=[1], special=False, half=False)
        case(f"y = Reduce{name}(x)", x=whole(3, 9))
        case(f"y = Arg{name}<axis=1>(x)", x=real(4, 9))
        case(f"y = Arg{name}<select_last_index=1, keepdims=0>(x)", x=whole(9, 3, low=0, high=2))
    for name in ["Sum", "L1", "SumSquare", "Mean"]:
        case(f"y = Reduce{name}(x)", x=given(np.ones(4096)), special=False)
    runtime_case("y = ReduceMean(x)", x=given([2**31 - 1, 2**31 - 1, -5], "int32"))
    for attributes in ["", "<keepdims=0>", "<noop_with_empty_axes=1>"]:
        case(f"s = Shape(x) y = ReduceProd{attributes}(s)", x=whole(2, 3).named("n", 3))
    case("y = CumSum<reverse=1, exclusive=1>(x, axis)", x=real(4, 5), axis=1)
    case("y = CumSum(x, axis)", x=given([2048, 1, 1, 1, 1]), axis=0, special=False)
    case("y = CumProd(x, axis)", x=real(4, 5), axis=0)
    case("y = LogCumSumExp<axis=1>(x)", x=real(4, 5))


def normalisations() -> None:
    for name in ["Softmax", "Hardmax"]:
        case(f"y = {name}(x)", x=real(4, 19))
    # Beside plus infinity, the evaluators disagree on whether a logarithm is NaN or minus infinity.
    logits = given([[1, NAN, 2, 0], [1, -INF, 2, 0], *real(3, 4).array])
    case("y = LogSoftmax(x)", x=logits, special=False)
    image, scale, bias = real(2, 4, 3, 3), real(4), real(4)
    case("y = LayerNormalization(x, scale, bias)", x=real(5, 4), scale=scale, bias=bias)
    case("y, mean, inverse = LayerNormalization<axis=1>(x, scale)", x=real(2, 3, 4), scale=scale, special=False, half=False)
    case("y = RMSNormalization(x, scale)", x=real(5, 4, low=-500, high=500), scale=scale)
    variance = real(4, low=0.1)
    case("y = BatchNormalization(x, s, b, m, v)", x=image, s=scale.single, b=bias.single, m=bias.single, v=variance.single)
    case("y, m2, v2 = BatchNormalization<training_mode=1>(x, s, b, m, v)", x=image, s=scale, b=bias, m=bias, v=variance)
    case("y = InstanceNormalization(x, scale, bias)", x=image, scale=scale, bias=bias)
    case("y = GroupNormalization<num_groups=2>(x, scale, bias)", x=image, scale=scale, bias=bias, oracle="runtime")
    case("y = MeanVarianceNormalization(x)", x=image)
    case("y = LpNormalization(x)", x=real(5, 4, low=-500, high=500), oracle="runtime")
    case("y = LRN<size=3, alpha=0.5>(x)", x=image)
    targets = given([0, 3, 1, 2, 3], "int64")
    case('y = NegativeLogLikelihoodLoss<reduction="none">(x, t, w)', x=real(5, 4), t=targets, w=variance)
    case("y, logs = SoftmaxCrossEntropyLoss<ignore_index=1>(x, t)", x=real(5, 4), t=targets, special=False)
    case('y = SoftmaxCrossEntropyLoss<reduction="none">(x, t)', x=logits, t=targets, special=False)


def shapes() -> None:
    x = real(2, 3, 4)
    for call in "Identity Transpose<perm=[2,0,1]> Flatten<axis=2> Shape<start=1> Size Trilu<upper=0>".split():
        case(f"y = {call}(x)", x=x)
    case("o = Optional(x) y = OptionalGetElement(o)", x=x, oracle="runtime")
    case("o = Optional(x) y = OptionalHasElement(o)", x=x, oracle="runtime")
    case("y = Constant<value_floats=[1.5, -2.0]>()")
    case("y = ConstantOfShape<value=int32[1] {7}>(shape)", shape=given([2, 3], "int64"))
    case("y = EyeLike<k=1>(x)", x=real(3, 4))
    case("y = Range(start, end, step)", start=given(2040), end=given(2060), step=given(0.75), special=False)
    case("y = Reshape(x, shape)", x=x, shape=[0, -1, 2])
    case("y = Unsqueeze(x, axes)", x=x, axes=[0, -1])
    case("y = Squeeze(x, axes)", x=real(1, 9).named("n", 9), axes=[0])
    case("y = Concat<axis=-1>(x, z)", x=x, z=real(2, 3, 1))
    case("a, b = Split<axis=2>(x, sizes)", x=x.named(2, 3, "n"), sizes=[1, 3])
    case("a, b, c = Split<num_outputs=3>(x)", x=real(8).named("n"))
    case("y = Expand(x, shape)", x=real(7, 1), shape=[2, 1, 3])
    case("y = Tile(x, repeats)", x=real(2, 4), repeats=given([2, 3], "int64"))
    case('y = DepthToSpace<blocksize=2, mode="CRD">(x)', x=real(1, 8, 1, 2))
    case("y = SpaceToDepth<blocksize=2>(x)", x=real(1, 2, 2, 4))
    case("y = ReverseSequence(x, lengths)", x=real(4, 3), lengths=given([4, 1, 2], "int64"))


def sequences() -> None:
    """ONNX Runtime gives a sequence as a list, which is recorded as its tensors in order."""
    x, z = real(2, 5), real(2, 5)
    runtime_case("s = SequenceConstruct(x, z)", x=x, z=real(3), special=True)
    runtime_case("e = SequenceEmpty() s = SequenceInsert(e, x) t = SequenceInsert(s, z, at)", x=x, z=z, at=-1, special=True, half=False)
    runtime_case("s = SequenceConstruct(x) t = SequenceInsert(s, z, at)", x=x, z=z, at=1)
    runtime_case("s = SplitToSequence<axis=1>(x, length)", x=x.named("n", 5), length=2, special=True)
    runtime_case("s = SplitToSequence<axis=-1>(x, lengths) t = SequenceErase(s, at)", x=x.named(2, "n"), lengths=[1, 3, 1], at=1, special=True)
    runtime_case("s = SplitToSequence<keepdims=0>(w) y = SequenceAt(s, at)", w=fixed([[1, 2], [3, 4]]), at=-1, half=False)
    runtime_case("s = SplitToSequence<keepdims=0>(x) y = SequenceAt(s, at)", x=x, at=0, special=True)
    runtime_case("s = SplitToSequence<axis=1>(x) y = SequenceLength(s)", x=x, special=True)
    for new_axis in [0, 1]:
        runtime_case(f"s = SequenceConstruct(x, z, x) y = ConcatFromSequence<axis=-1, new_axis={new_axis}>(s)", x=x, z=z, special=True)


def padding() -> None:
    for mode in ["constant", "reflect", "edge", "wrap"]:
        case(f'y = Pad<mode="{mode}">(x, pads)', x=real(3, 4), pads=[1, 2, 0, 1])
        runtime_case(f'y = Pad<mode="{mode}">(x, pads)', x=real(3, 5), pads=given([1, 0, 1, -1], "int64"), half=False)
    case("y = Pad(x, pads, value, axes)", x=real(3, 4), pads=[1, 2], value=given(7), axes=[-1])
    runtime_case("y = Pad(x, pads)", x=real(3, 4), pads=[-1, 2, 1, -1])
    # PyTorch reorders its pads so.
    reordered = """n = Shape<end=1>(x) p = Concat<axis=0>(zero, n, one, zero) m = Reshape(p, pairs)
        r = Slice(m, last, first, zero, last) t = Transpose(r) pads = Reshape(t, last) y = Pad(x, pads)"""
    case(reordered, x=real(2, 4).named("n", 4), zero=[0], one=[1], pairs=[-1, 2], last=[-1], first=[-99])
    case("y = CenterCropPad(x, shape)", x=real(6, 3), shape=[3, 6])


def indexing() -> None:
    x, places = real(4, 5), given([[0, -1], [2, 1]], "int64")
    case("y = Slice(x, starts, ends, axes, steps)", x=x, starts=[-1, 0], ends=[-9, 3], axes=[1, 0], steps=[-2, 1])
    case("y = Slice(x, starts, ends)", x=x, starts=given([1], "int64"), ends=[3])
    case("y = Gather<axis=1>(x, at)", x=x, at=places)
    case("y = GatherElements(x, at)", x=real(4, 2), at=places)
    case("y = GatherND(x, at)", x=x, at=places)
    case("y = Scatter(x, at, new)", x=real(4, 2), at=places, new=real(2, 2), opset=9, oracle="runtime")
    for mode in ["none", "add", "mul", "max", "min"]:
        case(f'y = ScatterND<reduction="{mode}">(x, at, new)', new=real(3, 5), x=x, at=given([[0], [2], [0]], "int64"))
    case('y = ScatterElements<reduction="add">(x, at, new)', x=real(4, 2), at=places, new=real(2, 2))
    case('y = TensorScatter<mode="circular">(x, new, at)', x=real(2, 4, 2), new=real(2, 2, 2), at=given([1, 3], "int64"))
    case("y = OneHot(at, depth, values)", at=places, depth=4, values=given([NAN, INF], "float16"))
    case("y = NonZero(x)", x=given([[0, 1, 0, 0], [2, 0, 0, 3]]))
    case("y = Compress<axis=1>(x, c)", x=x, c=flags(5))
    case("y, first, inverse, counts = Unique(x)", x=given([2, INF, 1, 2, -INF, 1, 4]), special=False)
    case("y, at = TopK(x, k)", x=x.named(4, "n"), k=[3], special=False)
    case("y, at = TopK<largest=0>(x, k)", x=given([3, -INF, INF, 1, 3]), k=given([4], "int64"), special=False)


def images() -> None:
    image = real(1, 2, 4, 5)
    for mode in ["nearest", "linear", "cubic"]:
        # A tap of weight 0 spreads a NaN or not, depending on which side of a pixel it is taken.
        special = mode == "nearest"
        case(f'y = Resize<mode="{mode}">(x, "", scales)', x=image, scales=fixed([1, 1, 1.5, 0.75]).single, special=False)
        case(f'y = GridSample<mode="{mode}">(x, grid)', x=image, grid=real(1, 2, 3, 2, low=-1.2, high=1.2), special=special)
    runtime_case('y = Resize(x, "", "", sizes)', x=image, sizes=[1, 2, 8, 2], special=True)
    case('y = Resize<mode="linear">(x, "", "", sizes)', x=image, sizes=[1, 2, 8, 2], special=False)
    for mode in ["linear", "cubic"]:
        case(f'y = Resize<mode="{mode}", antialias=1>(x, "", "", sizes)', x=real(1, 1, 9, 8), sizes=[1, 1, 4, 3], special=False)
    case('y = Resize<mode="cubic", antialias=1, exclude_outside=1>(x, "", scales)', x=real(9).named("n"), scales=fixed([0.6]).single, special=False)
    case('y = Resize<mode="cubic">(x, "", scales)', x=given([0, 0, 255, 255], "uint8"), scales=fixed([2]))
    case('s = Concat<axis=0>(ones, z) y = Resize<mode="linear">(x, "", s)', x=image, ones=fixed([1, 1]).single, z=given([1.5, 0.5]).single, special=False)
    for scales in [[1, 1, 0.5, 0.6], [1, 1, 1.5, 2]]:
        runtime_case("y = Resize(x, scales)", x=image, scales=fixed(scales).single, opset=10, special=True)
    runtime_case("y = Upsample(x, scales)", x=image, scales=fixed([1, 1, 2, 1.5]).single, opset=9, special=True)
    case("y = AffineGrid(theta, size)", theta=real(2, 2, 3), size=[2, 1, 2, 4])
    boxes = given([[0.5, 0.25, 3.5, 2.75], [1, 0, 4, 3]])
    runtime_case("y = RoiAlign<output_height=2, output_width=2>(x, boxes, batch)", x=image, boxes=boxes, batch=[0, 0], opset=16)
    runtime_case("y = MaxRoiPool<pooled_shape=[2, 2]>(x, boxes)", x=image, boxes=given([[0, 0, 0, 3, 3]]), opset=16)
    bright = given([[[[1, 2, 3, 4, INF]] * 4]])
    runtime_case("y = RoiAlign<output_width=2>(x, boxes, batch)", x=bright, boxes=given([[0.1, 0.1, 4.3, 2.1]]), batch=[0], opset=16)
    runtime_case("y = MaxRoiPool<pooled_shape=[2, 2]>(x, boxes)", x=bright, boxes=given([[0, 0, 0, 4, 3]]), opset=16)
    corners = given([[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 5, 1, 6]]])
    runtime_case("y = NonMaxSuppression(boxes, scores, most, overlap)", boxes=corners, scores=given([[[0.5, INF, 0.25]]]), most=[3], overlap=fixed([0.5]), half=False)


def quantization() -> None:
    scale, zero, signed = fixed(0.03125), fixed(120, "uint8"), fixed(-3, "int8")
    case("y = QuantizeLinear(x, scale, zero)", x=real(19, low=-5, high=5), scale=scale, zero=zero, special=False)
    runtime_case("y = QuantizeLinear(x, scale, zero)", x=given([INF, -INF, 1]), scale=scale, zero=signed)
    case("y = QuantizeLinear<block_size=2>(x, scale)", x=real(2, 5, low=0), scale=fixed([[0.5, 0.25, 1]] * 2), special=False)
    case("y = DequantizeLinear<axis=0>(x, scale, zero)", scale=real(7), x=byte(7, 3), zero=byte(7))
    nibbles = whole(5, 2, low=-8, high=7).array
    case("y = DequantizeLinear<axis=0, block_size=2>(x, scale)", scale=real(3, 2), x=fixed(nibbles, ml_dtypes.int4))
    case("y, scale, zero = DynamicQuantizeLinear(x)", x=real(19), special=False, half=False)
    case("y = MatMulInteger(x, w, zero, zeros)", x=byte(3, 5), w=byte(5, 2), zero=zero, zeros=byte(2))
    runtime_case("y = ConvInteger<pads=[1, 1, 0, 0]>(x, w, zero)", x=byte(1, 2, 3, 3), w=byte(2, 2, 2, 2), zero=zero)
    weights = whole(2, 2, 2, 2, low=-127, high=127, dtype="int8").weight
    runtime_case("y = QLinearMatMul(x, s, z, w, s, z, out, z)", x=byte(3, 5), s=scale, z=zero, w=byte(5, 4).weight, out=fixed(0.3))
    runtime_case("y = QLinearConv<pads=[1, 0, 0, 1]>(x, s, z, w, ws, wz, out, z, b)", x=byte(1, 2, 3, 3), s=scale, z=zero, w=weights, ws=fixed([0.01, 0.02]), wz=fixed([0, 0], "int8"), out=fixed(0.07), b=whole(2, low=-999, high=999).weight)


def randomness() -> None:
    """Only the distributions that have one outcome. Other tests measure the rest."""
    x = real(2, 4)
    case("y, mask = Dropout(x)", x=x)
    runtime_case("y, mask = Dropout(x, ratio, training)", x=x, ratio=given(0), training=given(True, "bool"), special=True)
    case("y = RandomUniform<shape=[3], low=2.0, high=2.0>()")
    case("y = RandomNormal<shape=[3], mean=2.0, scale=0.0>()")
    case("y = RandomUniformLike<low=2.0, high=2.0>(x)", x=x)
    case("y = RandomNormalLike<mean=2.0, scale=0.0>(x)", x=x)
    case("y = Bernoulli(x)", x=given([0, 1, 1, 0]), special=False)
    runtime_case("y = Multinomial<sample_size=3>(x)", x=given([[-INF, 0, -INF], [-99, -99, 9]]), opset=16)


def signals() -> None:
    for name in ["HannWindow", "HammingWindow", "BlackmanWindow"]:
        case(f"y = {name}<periodic=0>(size)", size=given(9, "int64"))
    case("y = HammingWindow<output_datatype=10>(size)", size=8, opset=17)
    case("y = DFT(x)", x=real(2, 6, 2), special=False)
    case("y = DFT(x)", x=given([[[1, 0], [NAN, NAN], [2, 1]], [[1, 2], [2, 0], [3, 1]]]), special=False)
    case("y = DFT<onesided=1>(x, length, axis)", x=real(5, 2, 1), length=8, axis=0, special=False)
    case("y = DFT<inverse=1>(x, length)", x=real(1, 6, 2), length=5, special=False)
    case("y = DFT<inverse=1, onesided=1>(x)", x=real(1, 4, 2), special=False)
    runtime_case("y = STFT(x, step, window)", x=real(2, 20, 1).named(2, "n", 1), step=4, window=real(8))
    case('y = STFT<onesided=0>(x, step, "", length)', x=given([[[1, 0], [2, 1], [3, 0], [4, 2], [NAN, NAN], [6, 1]]]), step=2, length=4, special=False)
    case("y = MelWeightMatrix(bins, length, rate, low, high)", bins=6, length=32, rate=8000, low=fixed(20), high=fixed(3800))


def recurrence() -> None:
    x, lengths, state = real(4, 2, 3), given([4, 2], "int32"), real(2, 2, 5)
    for name, gates, outputs in [("RNN", 1, "y, h"), ("GRU", 3, "y, h"), ("LSTM", 4, "y, h, c")]:
        w, r, b = (real(2, *shape, low=-1, high=1).weight for shape in [(5 * gates, 3), (5 * gates, 5), (10 * gates,)])
        one_way = {"w": fixed(w.array[:1]), "r": given(r.array[:1])}
        case(f"{outputs} = {name}<hidden_size=5, layout=1>(x, w, r)", x=x, **one_way)
        runtime_case(f"{outputs} = {name}<hidden_size=5, clip=0.7>(x, w, r)", x=real(1, 2, 3), **one_way, half=False)
        call = f'{outputs} = {name}<hidden_size=5, direction="bidirectional"'
        values = {"x": x.named("time", "batch", 3), "w": w, "r": r, "b": b}
        runtime_case(f"{call}>(x, w, r, b, n, s)", **values, n=lengths.named("batch"), s=state.named(2, "batch", 5), half=False)
        if name == "GRU":
            functions = 'activations=["HardSigmoid", "LeakyRelu", "Sigmoid", "Softsign"], activation_alpha=[0.3, 0.1], activation_beta=[0.4]'
            runtime_case(f"{call}, linear_before_reset=1, {functions}>(x, w, r, b)", **values, half=False)
        if name == "LSTM":
            runtime_case(f'{call}>(x, w, r, b, "", s, s, p)', **values, s=state, p=real(2, 15), half=False)
            runtime_case(f"{call}, input_forget=1>(x, w, r, b)", **values, half=False)


def attention() -> None:
    q, k, v = real(2, 4, 3, 4), real(2, 2, 5, 4), real(2, 2, 5, 3)
    case("y = Attention(q, k, v)", q=q, k=k, v=v)
    case("y = Attention<is_causal=1, softcap=2.0, scale=0.3>(q, k, v, mask)", q=q, k=k, v=v, mask=given([[1, 0, 1, 1], [0] * 4, [1] * 4], "bool"), special=False)
    case('y = Attention<is_causal=1, left_window_size=1>(q, k, v, "", "", "", n)', q=q, k=k, v=v, n=given([5, 2], "int64"), special=False)
    flat = {"q": real(2, 3, 8).named("b", "s", 8), "k": real(2, 3, 4).named("b", "s", 4)}
    past = real(2, 1, 2, 4).named("b", 1, "p", 4)
    heads = "q_num_heads=2, kv_num_heads=1"
    case(f"y, k2, v2, w = Attention<{heads}, is_causal=1, qk_matmul_output_mode=3>(q, k, k, m, p, p)", **flat, m=real(3, 5), p=past, special=False)
    case("y = RotaryEmbedding(x, cos, sin, at)", x=q, cos=real(6, 2), sin=real(6, 2), at=whole(2, 3, low=0, high=5, dtype="int64"))
    case("y = RotaryEmbedding<interleaved=1, num_heads=1, rotary_embedding_dim=4>(x, cos, sin)", x=flat["q"], cos=real(2, 3, 2), sin=real(2, 3, 2))
    case(f'y, last, all = LinearAttention<{heads}>(q, k, k, "", decay, beta)', **flat, decay=real(2, 3, 4, high=0), beta=real(2, 3, 1, low=0, high=1))


def control_flow() -> None:
    x = real(7)
    branches = "then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (e) { e = Concat<axis=0>(x, x) }"
    for holds in [True, False]:
        case(f"y = If<{branches}>(c)", x=x, c=given(holds, "bool"))
    # The states swap places, and a row is stacked.
    swapping = "body = step (int64 i, bool c, a, b) => (c2, b2, a2, row) { c2 = Identity(c) b2 = Identity(b) a2 = Identity(a) row = Max(a, x) }"
    case(f"p, q, rows = Loop<{swapping}>(count, go, x, z)", x=x.named("n"), z=real(7).named("n"), count=given(5, "int64"), go=fixed(True, "bool"))
    growing = "body = step (int64 i, bool c, float[n] a) => (c2, a2, i2) { a2 = Concat<axis=0>(a, x) s = Size(a2) c2 = Less(s, most) i2 = Identity(i) }"
    runtime_case(f'y, steps = Loop<{growing}>("", go, x)', x=x, go=given(True, "bool"), most=60, half=False)
    idle = "body = step (int64 i, bool c, float[7] a) => (c2, a2, float[7] row) { c2 = Identity(c) a2 = Neg(a) row = Abs(a) }"
    runtime_case(f'y, rows = Loop<{idle}>(count, "", x)', x=x, count=given(0, "int64"), half=False)
    inner = "body = inner (int64 j, bool d, b) => (d2, b2) { d2 = Identity(d) b2 = Add(b, x) }"
    nested = f"body = outer (int64 i, bool c, a) => (c2, a2) {{ c2 = Identity(c) a2 = Loop<{inner}>(i, c, a) }}"
    case(f"y = Loop<{nested}>(count, go, x)", x=x.named("n"), count=4, go=fixed(True, "bool"), half=False)
    summing = "body = step (total, item) => (next, row) { next = Max(total, item) row = Neg(next) }"
    case(f"y, rows = Scan<num_scan_inputs=1, {summing}>(z, x)", x=real(4, 3).named("n", 3), z=real(3))
    turned = "scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1], scan_output_directions=[1]"
    runtime_case(f"y, rows = Scan<num_scan_inputs=1, {turned}, {summing}>(z, x)", x=real(3, 4), z=real(3), half=False)
    runtime_case(f'y, rows = Scan<num_scan_inputs=1, {summing}>("", z, x)', x=real(2, 4, 3), z=real(2, 3), opset=8, half=False)
    header = '<domain: "local", opset_import: ["": 22, "local": 1]>'
    functions = (
        f"{header} Leak<slope: float = 0.5>(a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}",
        f"{header} Twice<slope>(a) => (b) {{ x = local.Leak<slope: float = @slope>(a) b = local.Leak(x) }}",
    )
    case("y = local.Twice<slope=0.25>(x)", x=x, functions=functions, oracle="runtime")


for family in [
    elementwise, activations, symbolic_ones, products, pools, reductions, normalisations, shapes, sequences, padding,
    indexing, images, quantization, randomness, signals, recurrence, attention, control_flow,
]:  # fmt: skip
    family()
