# pass: relax.transform.LegalizeOps
# dims: n=3
@R.function
def main(x: R.Tensor((2, 6), "float32"), y: R.Tensor(("n", 4), "float32")):
    return (R.reshape(x, [4, 3]), R.flatten(y))
