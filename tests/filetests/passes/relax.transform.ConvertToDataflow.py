# pass: relax.transform.ConvertToDataflow
@R.function
def main(x: R.Tensor((4,), "float32")):
    y = R.exp(x)
    z = R.add(y, x)
    return z
