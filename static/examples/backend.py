# A backend claims the operators that match its patterns, and they are drawn as its region.
# The second matmul has no relu after it, so it stays on the CPU.
@I.ir_module
class Module:
    @R.function
    def main(
        x: R.Tensor((4, 32), "float32"),
        w1: R.Tensor((32, 16), "float32"),
        w2: R.Tensor((16, 8), "float32"),
    ):
        with R.dataflow():
            hidden = R.nn.relu(R.matmul(x, w1))
            y = R.tanh(R.matmul(hidden, w2))
            R.output(y)
        return y


class Pebble(UMABackend):
    target_name = "pebble"

    def __init__(self):
        super().__init__()
        self._register_target_attr("lanes", default=8)
        self._register_pattern("dense_relu", is_op("relax.nn.relu")(is_op("relax.matmul")(wildcard(), wildcard())))


Pebble().register()
