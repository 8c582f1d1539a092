# expect: error
@R.function
def main(x: R.Tensor((4,), "float32")):
    y = R.call_pure_packed("library.fast", x, ty_args=R.Tensor((4,), "float32"))
    return y
