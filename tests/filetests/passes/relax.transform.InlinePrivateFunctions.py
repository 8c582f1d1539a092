# pass: relax.transform.InlinePrivateFunctions
@I.ir_module
class Module:
    @R.function(private=True)
    def twice(x: R.Tensor((4,), "float32")):
        y = R.add(x, x)
        return y

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        y = Module.twice(x)
        z = R.exp(y)
        return z
