# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide
# show: remarks
# skip: too large to interpret
# One row keeps many accumulators.
@R.function
def main(a: R.Tensor((1, 512), "float32"), b: R.Tensor((512, 512), "float32")):
    with R.dataflow():
        y = R.matmul(a, b)
        R.output(y)
    return y
