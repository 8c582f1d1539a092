# expect: error
@R.function
def main(x: R.Tensor((4,), "float32")):
    y = R.reshape(x, [4] + [1] * 64)
    return y
