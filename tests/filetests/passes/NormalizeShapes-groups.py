# passes: LegalizeOps FuseOps FuseTIR NormalizeShapes
@R.function
def main(x: R.Tensor((1, 3, 6), "float32"), w: R.Tensor((10, 3, 1), "float32"), b: R.Tensor((10,), "float32")):
    with R.dataflow():
        y = R.nn.conv1d(x, w, groups=2, data_layout="NWC") + b
        R.output(y)
    return y
