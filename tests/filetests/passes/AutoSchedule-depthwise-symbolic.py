# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide
# show: remarks
# skip: too large to interpret
# With symbolic sides, the copy is made a band at a time.
@R.function
def main(x: R.Tensor(("n", "h", "w", 48), "float32"), k: R.Tensor((48, 1, 3, 3), "float32")):
    with R.dataflow():
        y = R.nn.conv2d(x, k, padding=1, groups=48, data_layout="NHWC")
        R.output(y)
    return y
