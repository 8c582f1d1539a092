# Only the parameters are annotated: inference finds every other type, in terms of `n`.
# Hover over a name to see its type. Change 16 to 12 in `w` to see an error.
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 16), "float32"), w: R.Tensor((16, 4), "float32")):
        with R.dataflow():
            twice = R.concat((x, x), axis=0)
            scores = R.matmul(twice, w)
            turned = R.permute_dims(scores)
            totals = R.sum(turned, axis=[0])
            R.output(turned, totals)
        return (turned, totals)
