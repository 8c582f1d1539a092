# pass: relax.transform.LegalizeOps
# pass: relax.transform.ToNonDataflow
# pass: relax.transform.RemovePurityChecking
# pass: relax.transform.CallTIRRewrite
@R.function
def main(x: R.Tensor((4,), "float32")):
    with R.dataflow():
        y = R.exp(x)
        R.output(y)
    return y
