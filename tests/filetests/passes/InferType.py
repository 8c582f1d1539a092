# passes: InferType
@R.function
def main(x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 3), "float32")):
    y = R.matmul(x, w)
    z = R.concat((y, y))
    return z
