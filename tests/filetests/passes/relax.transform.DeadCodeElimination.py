# pass: relax.transform.DeadCodeElimination
@I.ir_module
class Module:
    @R.function(private=True)
    def unused(x: R.Tensor((4,), "float32")):
        return R.exp(x)

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        with R.dataflow():
            dead = R.exp(x)
            y = R.add(x, x)
            R.output(y)
        return y
