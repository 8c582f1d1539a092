# pass: relax.transform.ExpandMatmulOfSum
# A term that is broadcast cannot be multiplied alone.
@R.function
def main(x: R.Tensor((2, 4), "float32"), base: R.Tensor((4, 3), "float32"), row: R.Tensor((3,), "float32")):
    with R.dataflow():
        w = R.add(base, row)
        y = R.matmul(x, w)
        R.output(y)
    return y
