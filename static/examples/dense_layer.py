# Click any line, tree node, graph node or loop: its counterparts light up.
# Then step through the passes below, and press Run.
@I.ir_module
class Module:
    @R.function
    def main(
        x: R.Tensor((8, 64), "float32"),
        w: R.Tensor((64, 32), "float32"),
        b: R.Tensor((32,), "float32"),
    ):
        with R.dataflow():
            product = R.matmul(x, w)
            biased = R.add(product, b)
            y = R.nn.relu(biased)
            R.output(y)
        return y
