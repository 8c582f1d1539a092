# pass: relax.transform.ReorderTakeAfterMatmul
@R.function
def main(x: R.Tensor((2, 1, 4), "float32"), table: R.Tensor((3, 4, 5), "float32")):
    with R.dataflow():
        w = R.take(table, R.const([2, 0], "int64"), axis=0)
        y = R.matmul(x, w)
        R.output(y)
    return y
