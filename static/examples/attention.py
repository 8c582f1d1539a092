# Attention, from operators to instructions. Pick AutoSchedule and open Trace to see
# how each kernel was tiled, then follow a loop into the CLIF, x86 and Wasm tabs.
@I.ir_module
class Module:
    @R.function
    def main(
        q: R.Tensor((2, 16, 32), "float32"),
        k: R.Tensor((2, 16, 32), "float32"),
        v: R.Tensor((2, 16, 32), "float32"),
    ):
        with R.dataflow():
            scores = R.matmul(q, R.permute_dims(k, axes=[0, 2, 1]))
            scaled = R.multiply(scores, R.const(0.1767767, "float32"))
            weights = R.nn.softmax(scaled, axis=-1)
            y = R.matmul(weights, v)
            R.output(y)
        return y
