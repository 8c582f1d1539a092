# passes: ReshapeComputedWeights
# The weight is computed in pairs of rows, which the reshape joins.
@R.function
def main(x: R.Tensor(("n", 4), "float32")):
    levels = R.astype(R.const([[[1, 2]], [[3, 4]]], "uint8"), "float32")
    rows = R.multiply(levels, R.const([[1], [0.5]], "float32"))
    y = R.matmul(x, R.reshape(rows, (4, 2)))
    return y
