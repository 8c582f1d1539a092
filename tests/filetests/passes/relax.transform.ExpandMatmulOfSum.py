# pass: relax.transform.ExpandMatmulOfSum
@R.function
def main(x: R.Tensor((2, 4), "float32"), base: R.Tensor((4, 3), "float32"), delta: R.Tensor((4, 3), "float32")):
    with R.dataflow():
        w = R.add(base, delta)
        y = R.matmul(x, w)
        R.output(y)
    return y
