# passes: LegalizeOps AutoSchedule
@R.function
def main(x: R.Tensor((4, 16), "float32")):
    y = R.add(x, x)
    return y
