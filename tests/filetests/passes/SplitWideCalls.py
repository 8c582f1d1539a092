# passes: SplitWideCalls
@R.function
def main(x: R.Tensor(("n",), "float32"), y: R.Tensor((2,), "float32")):
    joined = R.concat([x, y] * 21)
    return joined
