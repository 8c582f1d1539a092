# scatter_nd has one lowering, for Relax, Relay and ONNX and for every target.
# Updates apply in order, so row 1 gets two. Try reduction="max" or "update".
@I.ir_module
class Module:
    @R.function
    def main(data: R.Tensor((4, 8), "float32"), updates: R.Tensor((3, 8), "float32")):
        with R.dataflow():
            rows = R.const([[1], [3], [1]], "int64")
            y = R.scatter_nd(data, rows, updates, reduction="add")
            R.output(y)
        return y
