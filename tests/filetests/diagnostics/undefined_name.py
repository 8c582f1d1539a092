# expect: error
@R.function
def main(input: R.Tensor((4,), "float32")):
    y = R.exp(inpt)
    return y
