# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: x86-64
# show: remarks
# skip: too large to interpret
# With 128-bit vectors.
@R.function
def main(a: R.Tensor((512, 512), "float32"), b: R.Tensor((512, 512), "float32")):
    with R.dataflow():
        y = R.nn.relu(R.matmul(a, b))
        R.output(y)
    return y
