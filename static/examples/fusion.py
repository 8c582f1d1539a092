# Pick FuseOps to see which operators share a kernel: each group is a box.
# `hidden` feeds two matmuls, so it is stored. Click a node to read why.
@I.ir_module
class Module:
    @R.function
    def main(
        x: R.Tensor((16, 32), "float32"),
        w: R.Tensor((32, 32), "float32"),
        u: R.Tensor((32, 32), "float32"),
        v: R.Tensor((32, 32), "float32"),
    ):
        with R.dataflow():
            hidden = R.tanh(R.matmul(x, w))
            gate = R.sigmoid(R.matmul(hidden, u))
            value = R.matmul(hidden, v)
            y = R.add(R.multiply(gate, value), x)
            R.output(y)
        return y
