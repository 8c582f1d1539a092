# pass: relax.transform.RemoveUnusedParameters
@I.ir_module
class Module:
    @R.function(private=True)
    def first(x: R.Tensor((4,), "float32"), unused: R.Tensor((4,), "float32")):
        y = R.exp(x)
        return y

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        y = Module.first(x, x)
        return y
