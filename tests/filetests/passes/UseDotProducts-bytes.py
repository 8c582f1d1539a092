# passes: UseDotProducts
# target: wide -avx512 -vnni
# With VNNI the data stays as it is. Its padding is its zero point, and the sums are corrected afterwards.
@R.function
def main(x: R.Tensor((1, "n", 4), "uint8")):
    a = R.subtract(R.astype(x, "int32"), R.const(7, "int32"))
    b = R.astype(R.const([[[1, -2], [3, 4], [5, 6], [7, 8]]], "int8"), "int32")
    y = R.nn.conv1d(a, b, padding=1, data_layout="NWC")
    return y
