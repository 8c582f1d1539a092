# pass: relax.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]})
@R.function
def main(x: R.Tensor((1, 2, 5, 5), "float32"), w: R.Tensor((3, 2, 2, 2), "float32")):
    with R.dataflow():
        y = R.nn.conv2d(x, w)
        z = R.nn.relu(y)
        out = R.nn.max_pool2d(z, pool_size=[2, 2])
        R.output(out)
    return out
