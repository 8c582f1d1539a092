# pass: relax.transform.LiftTransformParams
# skip: the function now takes the transposed weight
@R.function
def main(x: R.Tensor((2, 4), "float32"), w: R.Tensor((3, 4), "float32")):
    R.func_attr({"num_input": 1})
    with R.dataflow():
        wt = R.permute_dims(w)
        y = R.matmul(x, wt)
        R.output(y)
    return y
