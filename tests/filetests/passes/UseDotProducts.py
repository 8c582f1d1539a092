# passes: UseDotProducts
# target: wide
# Without an instruction for bytes, the data loses its zero point as it becomes pairs of int16.
@R.function
def main(x: R.Tensor(("n", 3), "uint8")):
    a = R.dequantize(x, R.const(0.5, "float32"), R.const(7, "uint8"))
    b = R.dequantize(R.const([[1, -2], [3, 4], [5, 6]], "int8"), R.const([1, 2], "float32"), R.const(0, "int8"))
    y = R.matmul(a, b)
    return y
