# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide
# show: remarks
# skip: too large to interpret
# The tile's rows lie along the image, since the batch may be one.
@R.function
def main(x: R.Tensor(("n", 64, 14, 14), "float32"), w: R.Tensor((64, 64, 3, 3), "float32")):
    with R.dataflow():
        y = R.nn.conv2d(x, w, strides=2, padding=1)
        R.output(y)
    return y
