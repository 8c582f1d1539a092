# pass: relax.transform.LambdaLift
# skip: `R.make_closure` does not run
@R.function
def main(x: R.Tensor((4,), "float32")):
    @R.function
    def shifted(a: R.Tensor((4,), "float32")):
        b = R.add(a, x)
        return b
    y = shifted(x)
    return y
