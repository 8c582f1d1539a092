# expect: error
# pass: relax.transform.FuseOps("all")
@R.function
def main(x: R.Tensor((8,), "float32")):
    with R.dataflow():
        a = R.exp(x)
        b = R.negative(a)
        c = R.abs(b)
        d = R.sqrt(c)
        R.output(d)
    return d
