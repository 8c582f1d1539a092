# pass: relax.transform.CanonicalizeBindings
@R.function
def main(x: R.Tensor((4,), "float32")):
    with R.dataflow():
        same = x
        pair = (same, x)
        first = pair[0]
        y = R.add(first, same)
        R.output(y)
    return y
