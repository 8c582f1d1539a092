# pass: relax.transform.LegalizeOps
# pass: relax.transform.AnnotateTIROpPattern
# pass: relax.transform.FuseOps(fuse_opt_level=0)
@R.function
def main(x: R.Tensor((2, 4), "float32"), w: R.Tensor((4, 3), "float32"), b: R.Tensor((3,), "float32")):
    with R.dataflow():
        y = R.matmul(x, w)
        z = R.add(y, b)
        out = R.nn.relu(z)
        R.output(out)
    return out
