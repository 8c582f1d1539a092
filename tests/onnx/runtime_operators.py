"""Cases for the operators that ONNX Runtime's optimiser and quantizer write."""

import ml_dtypes

from case import byte, fixed, given, real, runtime_case, whole

MS = "com.microsoft"


def fused() -> None:
    x, scale, bias = real(2, 3, 8), real(8), real(8)
    image, filters = real(1, 2, 4, 4), real(3, 2, 2, 2).weight
    runtime_case(f'y = {MS}.FusedConv<activation="Relu">(x, w, b, z)', x=image, w=filters, b=real(3), z=real(1, 3, 3, 3))
    runtime_case(f'y = {MS}.FusedConv<activation="Clip", activation_params=[-1.0, 6.0]>(x, w)', x=image, w=filters)
    runtime_case(f'y = {MS}.FusedConv<activation="LeakyRelu", activation_params=[0.1]>(x, w)', x=image, w=filters, special=True)
    runtime_case(f'y = {MS}.FusedGemm<activation="LeakyRelu", activation_alpha=0.2, transB=1>(x, w, b)', x=real(3, 4), w=real(8, 4), b=bias, special=True)
    runtime_case(f"y = {MS}.FusedMatMul<alpha=0.5, transB=1>(x, z)", x=x, z=real(2, 4, 8), special=True)
    runtime_case(f"y = {MS}.FusedMatMul<transBatchA=1, transA=1>(x, z)", x=x, z=real(3, 2, 4))
    runtime_case(f"y = {MS}.TransposeMatMul<alpha=2.0, transA=1>(x, z)", x=x, z=real(2, 3, 4), special=True)
    for call in ["Gelu(x)", "BiasGelu(x, b)", "FastGelu(x, b)", "QuickGelu(x)"]:
        runtime_case(f"y = {MS}.{call}", x=x, b=bias, special=call != "QuickGelu(x)")
    runtime_case(f"y = {MS}.QuickGelu(x)", x=given([1, float("nan"), float("inf")]))
    runtime_case("y = SimplifiedLayerNormalization(x, s)", x=x, s=scale, special=True)
    values = {"x": x, "z": real(2, 3, 8), "s": scale, "b": bias}
    runtime_case(f'y, "", "", sum = {MS}.SkipLayerNormalization<epsilon=0.01>(x, z, s, b, s)', **values, special=True)
    runtime_case(f"y = {MS}.SkipSimplifiedLayerNormalization(x, z, s, b)", **values, special=True)
    tables = {"words": real(5, 8), "places": real(4, 8), "kinds": real(2, 8), "s": scale, "b": bias}
    indices = {"ids": whole(2, 3, low=0, high=4), "kind": whole(2, 3, low=0, high=1), "mask": given([[1, 1, 0], [1, 0, 0]], "int32")}
    runtime_case(f"y, lengths = {MS}.EmbedLayerNormalization(ids, kind, words, places, kinds, s, b, mask)", **tables, **indices, special=True)


def attention() -> None:
    x, w, b = real(2, 3, 8, low=-1, high=1), real(8, 24, low=-1, high=1).weight, real(24).weight
    lengths, mask = given([3, 2], "int32"), given([[1, 1, 0], [1, 0, 1]], "int32")
    runtime_case(f"y = {MS}.Attention<num_heads=2>(x, w, b, n)", x=x.named("b", "s", 8), w=w, b=b, n=lengths.named("b"), special=True)
    runtime_case(f'y = {MS}.Attention<num_heads=2, qkv_hidden_sizes=[6, 6, 12]>(x, w, b, m, "", z)', x=x, w=w, b=b, m=mask, z=real(2, 2, 3, 3))
    runtime_case(f'y, present = {MS}.Attention<num_heads=2, unidirectional=1>(x, w, b, "", past)', x=x, w=w, b=b, past=real(2, 2, 2, 2, 4))
    levels = {"x": byte(2, 3, 8), "w": whole(8, 24, low=-60, high=60, dtype="int8").weight}
    runtime_case(f"y = {MS}.QAttention<num_heads=2>(x, w, b, s, s, m, z)", **levels, b=b, s=fixed(0.01), m=mask, z=fixed(128, "uint8"))
    runtime_case(f"y = {MS}.MultiHeadAttention<num_heads=2>(x, k, k, b, m)", x=real(2, 2, 8), k=x, b=b, m=mask, special=True)
    runtime_case(f'y, k2, v2 = {MS}.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x, "", "", "", p, p)', x=x, p=real(2, 2, 2, 4))
    tables = {"cos": real(8, 2, low=-1, high=1), "sin": real(8, 2, low=-1, high=1)}
    runtime_case(f"y = {MS}.RotaryEmbedding(x, at, cos, sin)", x=x, at=given([2], "int64"), **tables, special=True)
    runtime_case(f"y = {MS}.RotaryEmbedding<interleaved=1>(x, at, cos, sin)", x=real(2, 2, 3, 4), at=whole(2, 3, low=0, high=7, dtype="int64"), **tables)

    grouped = f"y, k2, v2 = {MS}.GroupQueryAttention<num_heads=2, kv_num_heads=1"
    tables = {"cos": real(8, 8, low=-1, high=1), "sin": real(8, 8, low=-1, high=1)}
    prompt = {"x": real(2, 3, 64, low=-1, high=1), "n": given([2, 2], "int32"), "total": given(3, "int32")}
    runtime_case(f'{grouped}, do_rotary=1, local_window_size=2>(x, "", "", "", "", n, total, cos, sin)', **prompt, **tables)
    spoilt = real(2, 3, 16, low=-1, high=1)
    spoilt.array[0, 0, 1] = float("nan")
    runtime_case(f'{grouped}>(q, k, v, "", "", n, total)', q=real(2, 3, 32), k=real(2, 3, 16), v=spoilt, n=prompt["n"], total=prompt["total"])
    step = {"q": real(1, 1, 32, low=-1, high=1), "k": real(1, 1, 16), "p": real(1, 1, 4, 16).named(1, 1, "past", 16)}
    runtime_case(f"{grouped}, do_rotary=1>(q, k, k, p, p, n, total, cos, sin)", **step, n=given([4], "int32"), total=given(5, "int32"), **tables)


def quantized() -> None:
    common = {"s": fixed(0.03), "z": fixed(120, "uint8"), "out": fixed(0.047)}
    runtime_case(f"y = {MS}.QuantizeLinear(x, s, z)", x=real(9), **common, half=False)
    runtime_case(f"y = {MS}.QuantizeLinear(x, s, z)", x=given([float("inf"), -float("inf"), 1]), s=fixed(0.25), z=common["z"])
    runtime_case(f"y = {MS}.DequantizeLinear(x, s, z)", x=byte(9), **common)
    for call in ["QLinearAdd", "QLinearMul"]:
        runtime_case(f"y = {MS}.{call}(x, s, z, w, out, z, out, z)", x=byte(2, 5), w=byte(5), **common)
    for call in """QLinearSigmoid QLinearLeakyRelu<alpha=0.2> QLinearGlobalAveragePool<channels_last=1>
            QLinearAveragePool<kernel_shape=[2,2]>""".split():
        runtime_case(f"y = {MS}.{call}(x, s, z, out, z)", x=byte(1, 2, 3, 3), **common)
    runtime_case(f"y = {MS}.QLinearSoftmax<opset=13>(x, s, z, unit, none)", x=byte(2, 5), **common, unit=fixed(1 / 256), none=fixed(0, "uint8"))
    runtime_case(f"y = {MS}.QLinearConcat<axis=0>(out, z, x, s, z, x, out, z)", x=byte(2, 3), **common)
    runtime_case(f"y = {MS}.QLinearWhere(c, x, s, z, w, out, z, out, z)", x=byte(3), w=byte(3), c=given([1, 0, 1], "bool"), **common)
    runtime_case(f"y = {MS}.QLinearConv<channels_last=1>(x, s, z, w, s, z, big, z)", x=byte(1, 3, 3, 2), w=byte(3, 2, 2, 2).weight, big=fixed(0.31), **common)
    weights = {"w": whole(5, 5, low=-60, high=60, dtype="int8").weight, "ws": real(5, low=0.1, high=0.3).weight, "wz": whole(5, dtype="int8").weight}
    for ending in ["", ", big, z"]:
        runtime_case(f"y = {MS}.QGemm<transB=1>(x, s, z, w, ws, wz, b{ending})", x=byte(3, 5), **weights, b=whole(5), big=fixed(1.7), **common)
    runtime_case(f"y = {MS}.MatMulIntegerToFloat(x, w, s, ws, z, wz, b)", x=byte(3, 5), **weights, b=real(5), **common)
    runtime_case(f"y = {MS}.DynamicQuantizeMatMul(x, w, ws, wz, b)", x=real(3, 5), **weights, b=real(5), half=False)
    runtime_case(f"y = {MS}.NhwcMaxPool<kernel_shape=[2, 2], pads=[1, 0, 0, 1]>(x)", x=byte(1, 3, 4, 2))
    tables = {"words": byte(5, 8), "places": byte(4, 8), "kinds": byte(2, 8), "g": byte(8), "b": byte(8)}
    indices = {"ids": whole(2, 3, low=0, high=4), "kind": whole(2, 3, low=0, high=1), "mask": given([[1, 1, 0], [1, 0, 0]], "int32")}
    inputs = "ids, kind, words, places, kinds, g, b, mask, s, out, s, out, s, z, z, other, z, other"
    runtime_case(f"y, lengths = {MS}.QEmbedLayerNormalization({inputs})", **tables, **indices, **common, other=fixed(99, "uint8"))
    w, r = (whole(2, rows, 8, low=-60, high=60, dtype="int8").weight for rows in [3, 2])
    call = f'y, h, c = {MS}.DynamicQuantizeLSTM<hidden_size=2, direction="bidirectional">(x, w, r, b, "", "", "", "", ws, z, rs, zs)'
    scales = {"ws": fixed([0.01, 0.02]), "z": fixed([0, 3], "int8"), "rs": real(2, 8, low=0.01, high=0.04).weight, "zs": fixed([[0] * 8] * 2, "int8")}
    # ONNX Runtime quantizes the rows of each thread together, so only a batch of 1 has one answer.
    runtime_case(call, x=real(8, 1, 3).named("n", 1, 3), w=w, r=r, b=real(2, 16, low=-1, high=1), **scales, half=False)


def packed() -> None:
    scales = real(5, 3, low=0.05, high=0.2).weight
    for bits in [2, 4, 8]:
        call = f"y = {MS}.MatMulNBits<K=40, N=5, bits={bits}, block_size=16>"
        values = {"x": real(4, 40), "w": byte(5, 3, 2 * bits).weight, "s": scales}
        runtime_case(f"{call}(x, w, s)", **values, special=bits == 4, half=bits == 4)
        runtime_case(f'{call}(x, w, s, z, "", b)', **values, z=byte(5, -(-3 * bits // 8)).weight, b=real(5), half=False)
    for kind in [0, 1]:
        call = f"y = {MS}.MatMulBnb4<K=21, N=5, block_size=16, quant_type={kind}>(x, w, s)"
        runtime_case(call, x=real(4, 21), w=byte(53).weight, s=real(7, low=0.5).weight, special=kind == 1)
    at, call = given([[4, -5, 2]], "int64"), f"y = {MS}.GatherBlockQuantized<block_size=16>"
    runtime_case(f"{call}(w, at, s)", s=scales, w=byte(5, 24).weight, at=at)
    runtime_case(f"{call}(w, at, s, z)", s=scales, w=byte(5, 24).weight, at=at, z=byte(5, 2).weight, half=False)
    runtime_case(f"{call}(w, at, s)", s=scales, w=fixed(whole(5, 40, low=-8, high=7).array, ml_dtypes.int4), at=at, half=False)


for family in [fused, attention, quantized, packed]:
    family()
