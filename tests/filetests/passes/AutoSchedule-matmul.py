# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide
# show: remarks
# skip: too large to interpret
# The plan for a product of two inputs, with an epilogue.
@R.function
def main(a: R.Tensor((512, 512), "float32"), b: R.Tensor((512, 512), "float32")):
    with R.dataflow():
        y = R.nn.relu(R.matmul(a, b))
        R.output(y)
    return y
