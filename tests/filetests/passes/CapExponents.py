# passes: LegalizeOps CapExponents
@R.function
def main(x: R.Tensor((2, 32), "float32")):
    y = R.nn.softmax(x)
    return y
