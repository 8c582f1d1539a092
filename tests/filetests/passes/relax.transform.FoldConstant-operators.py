# pass: relax.transform.FoldConstant
@R.function
def main(x: R.Tensor((2,), "float32")):
    with R.dataflow():
        scale = R.add(R.const([1.0, 2.0], "float32"), R.const(0.5, "float32"))
        out = R.multiply(x, scale)
        R.output(out)
    return out
