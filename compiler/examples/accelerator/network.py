@R.function
def main(
    image: R.Tensor((1, 3, 9, 8), "float32"),
    w1: R.Tensor((4, 3, 3, 3), "float32"),
    b1: R.Tensor((4, 1, 1), "float32"),
    w2: R.Tensor((5, 4, 1, 3), "float32"),
    w3: R.Tensor((2, 5, 3, 3), "float32"),
):
    with R.dataflow():
        first = R.nn.relu(R.add(R.nn.conv2d(image, w1, padding=[1, 1]), b1))
        second = R.nn.relu(R.nn.conv2d(first, w2))
        # Quartz has no strides, so this one stays on the CPU.
        third = R.nn.relu(R.nn.conv2d(second, w3, strides=[2, 2]))
        R.output(third)
    return third
