# expect: error
@R.function
def main(x: R.Tensor((4,), "float32")):
    y = R.nn.rellu(x)
    return y
