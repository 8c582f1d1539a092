# pass: relax.transform.BindSymbolicVars({"n": 3})
# dims: n=3
@R.function
def main(x: R.Tensor(("n", 4), "float32")):
    y = R.concat((x, x))
    return y
