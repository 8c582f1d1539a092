# A residual block. Run it, then open Profile for the time of each kernel,
# and Memory to see tensors whose lives do not overlap share their storage.
@I.ir_module
class Module:
    @R.function
    def main(
        x: R.Tensor((1, 8, 8, 8), "float32"),
        w1: R.Tensor((8, 8, 3, 3), "float32"),
        w2: R.Tensor((8, 8, 3, 3), "float32"),
        w3: R.Tensor((16, 8, 1, 1), "float32"),
    ):
        with R.dataflow():
            first = R.nn.relu(R.nn.conv2d(x, w1, padding=[1, 1]))
            second = R.nn.conv2d(first, w2, padding=[1, 1])
            joined = R.nn.relu(R.add(second, x))
            pooled = R.nn.max_pool2d(joined, pool_size=[2, 2], strides=[2, 2])
            y = R.nn.conv2d(pooled, w3)
            R.output(y)
        return y
