# passes: LegalizeOps FuseOps FuseTIR NormalizeShapes
# The halved length gets a symbol, so the kernel no longer takes `n` as a number.
@R.function
def main(x: R.Tensor(("n", 4), "float32")):
    with R.dataflow():
        half = R.strided_slice(x, axes=[0], begin=[0], end=[9223372036854775807], strides=[2])
        y = R.matmul(half, R.const([[1, 2]] * 4, "float32"))
        R.output(y)
    return y
