# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide
# show: remarks
# skip: too large to interpret
# All stages of a row stay together.
@R.function
def main(x: R.Tensor(("n", 1000), "float32")):
    with R.dataflow():
        y = R.nn.softmax(x)
        R.output(y)
    return y
