# expect: error
@R.function
def main(x: R.Tensor((4,), "float32"), n: R.Tensor((4,), "int32")):
    y = R.add(x, n)
    return y
