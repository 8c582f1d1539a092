# passes: ConvertLayout
@R.function
def main(x: R.Tensor((1, 8, 8, 8), "float32"), w: R.Tensor((16, 8, 3, 3), "float32")):
    with R.dataflow():
        y = R.nn.conv2d(x, w)
        z = R.nn.relu(y)
        R.output(z)
    return z
