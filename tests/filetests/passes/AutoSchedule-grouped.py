# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide
# show: remarks
# skip: too large to interpret
# Groups that no vector divides are a batch of products.
@R.function
def main(x: R.Tensor((1, 136, 28, 28), "float32"), w: R.Tensor((136, 34, 1, 1), "float32")):
    with R.dataflow():
        y = R.nn.conv2d(x, w, groups=4)
        R.output(y)
    return y
