# passes: DecomposeTransposedConvolution
# Of three taps at a stride of two, the even results take two and the odd ones one.
@R.function
def main(x: R.Tensor((1, "n", 1), "float32")):
    y = R.nn.conv1d_transpose(x, R.const([[[1, 2, 3]]], "float32"), strides=2, padding=1, data_layout="NWC")
    return y
