# expect: error
@R.function
def main(x: R.Tensor((2, 4), "float32"), w: R.Tensor((3, 5), "float32")):
    y = R.matmul(x, w)
    return y
