# pass: relax.transform.DecomposeOpsForInference
@R.function
def main(x: R.Tensor((2, 3), "float32")):
    shape = R.tensor_to_shape(R.const([3, 2], "int64"))
    known = R.match_cast(shape, R.Shape([3, 2]))
    return R.reshape(x, known)
