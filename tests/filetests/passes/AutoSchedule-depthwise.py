# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide
# show: remarks
# skip: too large to interpret
# A small window over an image of literal size needs no padded copy.
@R.function
def main(x: R.Tensor((1, 48, 56, 56), "float32"), w: R.Tensor((48, 1, 3, 3), "float32")):
    with R.dataflow():
        y = R.nn.conv2d(x, w, padding=1, groups=48)
        R.output(y)
    return y
