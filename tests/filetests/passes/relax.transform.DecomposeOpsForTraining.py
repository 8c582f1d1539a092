# pass: relax.transform.DecomposeOpsForTraining
@R.function
def main(x: R.Tensor((2, 2), "float32")):
    one = R.const([1.0, 1.0], "float32")
    zero = R.const([0.0, 0.0], "float32")
    bn = R.nn.batch_norm(x, one, zero, zero, one, axis=1)
    y = bn[0]
    return y
