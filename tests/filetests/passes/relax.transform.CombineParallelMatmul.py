# pass: relax.transform.CombineParallelMatmul
@R.function
def main(x: R.Tensor((2, 4), "float32"), wq: R.Tensor((4, 3), "float32"), wk: R.Tensor((4, 5), "float32")):
    with R.dataflow():
        q = R.matmul(x, wq)
        k = R.matmul(x, wk)
        R.output(q, k)
    return (q, k)
