# pass: relax.transform.CanonicalizeBindings
@R.function
def main(x: R.Tensor(("n",), "float32")):
    m = T.int64()
    y = R.match_cast(x, R.Tensor((m,), "float32"))
    z = R.add(y, R.ones((m,), "float32"))
    return z
