# pass: relax.transform.BindParams("main", {"shape": [4]})
# skip: the function no longer takes `shape`
@R.function
def main(x: R.Tensor(("n",), "float32"), shape: R.Shape(["n"])):
    y = R.add(x, R.ones(shape, "float32"))
    return y
