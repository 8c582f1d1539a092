# pass: relax.transform.RemoveUnusedOutputs
@I.ir_module
class Module:
    @R.function(private=True)
    def both(x: R.Tensor((4,), "float32")):
        a = R.exp(x)
        b = R.negative(x)
        return (a, b)

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        pair = Module.both(x)
        y = pair[1]
        return y
