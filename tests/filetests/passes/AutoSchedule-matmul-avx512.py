# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide -avx512
# show: remarks
# skip: too large to interpret
# With twice the registers, each twice as wide.
@R.function
def main(a: R.Tensor((512, 512), "float32"), b: R.Tensor((512, 512), "float32")):
    with R.dataflow():
        y = R.nn.relu(R.matmul(a, b))
        R.output(y)
    return y
