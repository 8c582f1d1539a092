# pass: relax.transform.LegalizeOps
# pass: relax.transform.FoldConstant
@R.function
def main(x: R.Tensor((2,), "float32")):
    with R.dataflow():
        scale = R.multiply(R.const([1.0, 2.0], "float32"), R.const(3.0, "float32"))
        y = R.add(x, scale)
        R.output(y)
    return y
