# passes: WidenOperands
# target: wide
# The weight of a matrix product stays narrow where one instruction converts it.
@R.function
def main(x: R.Tensor(("n", 2), "float16")):
    y = R.matmul(x, R.const([[1, 2], [3, 4]], "float16"), out_dtype="float32")
    return y
