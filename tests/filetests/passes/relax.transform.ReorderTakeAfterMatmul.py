# pass: relax.transform.ReorderTakeAfterMatmul
@R.function
def main(x: R.Tensor((2, 4), "float32"), table: R.Tensor((4, 6), "float32")):
    with R.dataflow():
        w = R.take(table, R.const([5, 0, 2], "int64"), axis=1)
        y = R.matmul(x, w)
        R.output(y)
    return y
