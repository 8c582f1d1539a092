# pass: relax.transform.ExpandTupleArguments
@I.ir_module
class Module:
    @R.function(private=True)
    def total(pair: R.Tuple(R.Tensor((4,), "float32"), R.Tensor((4,), "float32"))):
        y = R.add(pair[0], pair[1])
        return y

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        y = Module.total((x, R.exp(x)))
        return y
