# passes: ExpandMeta InferType
# skip: the constant has no value
@R.function
def main(x: R.Tensor((4,), "float32")):
    w: R.Tensor((4,), "float32") = metadata["relax.expr.Constant"][0]
    y = R.add(x, w)
    return y
