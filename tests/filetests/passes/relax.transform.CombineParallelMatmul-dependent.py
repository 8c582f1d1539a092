# pass: relax.transform.CombineParallelMatmul
@R.function
def main(x: R.Tensor((4, 4), "float32"), w: R.Tensor((4, 4), "float32")):
    with R.dataflow():
        a = R.matmul(x, w)
        b = R.matmul(x, a)
        R.output(b)
    return b
