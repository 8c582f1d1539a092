# pass: relax.transform.LambdaLift
@R.function
def main(x: R.Tensor((4,), "float32")):
    @R.function
    def twice(a: R.Tensor((4,), "float32")):
        b = R.add(a, a)
        return b
    y = twice(x)
    return y
