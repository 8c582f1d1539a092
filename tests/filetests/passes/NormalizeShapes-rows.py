# passes: LegalizeOps FuseOps FuseTIR NormalizeShapes
# dims: batch=3 length=2
@R.function
def main(x: R.Tensor(("batch", "length", 4), "float32"), w: R.Tensor((4, 5), "float32")):
    with R.dataflow():
        y = R.nn.relu(R.matmul(x, w))
        R.output(y)
    return y
