# pass: relax.transform.AdjustMatmulOrder
@R.function
def main(a: R.Tensor((8, 2), "float32"), b: R.Tensor((2, 8), "float32"), x: R.Tensor((8, 1), "float32")):
    with R.dataflow():
        ab = R.matmul(a, b)
        y = R.matmul(ab, x)
        R.output(y)
    return y
