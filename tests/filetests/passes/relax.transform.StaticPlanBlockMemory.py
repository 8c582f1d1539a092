# pass: relax.transform.LegalizeOps
# pass: relax.transform.ToNonDataflow
# pass: relax.transform.RemovePurityChecking
# pass: relax.transform.CallTIRRewrite
# pass: relax.transform.StaticPlanBlockMemory
@R.function
def main(x: R.Tensor((8,), "float32")):
    with R.dataflow():
        a = R.exp(x)
        b = R.negative(a)
        c = R.abs(b)
        d = R.sqrt(c)
        R.output(d)
    return d
