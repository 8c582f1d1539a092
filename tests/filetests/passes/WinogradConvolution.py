# passes: ConvertLayout FoldConstant WinogradConvolution
# skip: too large to interpret
@R.function
def main(x: R.Tensor((1, 64, 32, 32), "float32")):
    with R.dataflow():
        y = R.nn.conv2d(x, R.const([[[[0.25] * 3] * 3] * 64] * 64, "float32"), padding=[1, 1])
        R.output(y)
    return y
