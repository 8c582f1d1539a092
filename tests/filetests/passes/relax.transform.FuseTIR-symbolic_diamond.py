# pass: relax.transform.LegalizeOps
# pass: relax.transform.AnnotateTIROpPattern
# pass: relax.transform.FuseOps
# pass: relax.transform.FuseTIR
# dims: n=3
@R.function
def main(x: R.Tensor(("n", 4), "float32")):
    with R.dataflow():
        a = R.exp(x)
        b = R.add(a, R.const(1.0, "float32"))
        c = R.multiply(a, b)
        d = R.sum(c, axis=1)
        R.output(d)
    return d
