# passes: LegalizeOps PackWeights
@R.function
def main(x: R.Tensor((8, 32), "float32")):
    y = R.matmul(x, R.const([[0.5] * 64] * 32, "float32"))
    return y
