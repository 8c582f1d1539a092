# passes: ConvertLayout LegalizeOps FuseOps FuseTIR NormalizeShapes PackWeights AutoSchedule
# target: wide
# show: remarks
# skip: too large to interpret
# Even when the keys outgrow the cache.
@R.function
def main(q: R.Tensor((2, 4096, 64), "float32"), k: R.Tensor((2, 4096, 64), "float32")):
    with R.dataflow():
        y = R.matmul(R.nn.softmax(R.matmul(q, R.permute_dims(k, axes=[0, 2, 1]))), k)
        R.output(y)
    return y
