# pass: relax.transform.EliminateCommonSubexpr
@R.function
def main(x: R.Tensor((4,), "float32")):
    with R.dataflow():
        a = R.exp(x)
        b = R.exp(x)
        y = R.add(a, b)
        R.output(y)
    return y
