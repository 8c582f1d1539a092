# passes: LegalizeOps AutoSchedule LowerLaneReduction
@R.function
def main(x: R.Tensor((2, 64), "float32")):
    y = R.sum(x, axis=1)
    return y
