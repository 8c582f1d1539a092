# pass: relax.transform.RemovePurityChecking
@R.function
def main(x: R.Tensor((4,), "float32")):
    y = R.exp(x)
    return y
