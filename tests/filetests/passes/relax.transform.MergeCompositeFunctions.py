# pass: relax.transform.MergeCompositeFunctions
@I.ir_module
class Module:
    @R.function(private=True)
    def fused_exp(a: R.Tensor((4,), "float32")):
        R.func_attr({"Composite": "chip.exp", "Primitive": True})
        with R.dataflow():
            b = R.exp(a)
            R.output(b)
        return b

    @R.function(private=True)
    def fused_relu(a: R.Tensor((4,), "float32")):
        R.func_attr({"Composite": "chip.relu", "Primitive": True})
        with R.dataflow():
            b = R.nn.relu(a)
            R.output(b)
        return b

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        with R.dataflow():
            y = Module.fused_exp(x)
            z = Module.fused_relu(y)
            R.output(z)
        return z
