# pass: relax.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "OHWI"]})
@R.function
def main(x: R.Tensor((2, 2, 5, 4), "float32"), w: R.Tensor((4, 2, 2, 2), "float32"), b: R.Tensor((2, 4, 4, 3), "float32"), c: R.Tensor((4,), "float32")):
    with R.dataflow():
        y = R.nn.conv2d(x, w)
        added = R.add(y, b)
        normalized = R.nn.batch_norm(added, c, c, c, R.abs(c), axis=1)
        first = normalized[0]
        halves = R.split(first, 2, axis=1)
        soft = R.nn.softmax(halves[0], axis=1)
        joined = R.concat((soft, halves[1]), axis=3)
        summed = R.sum(joined, axis=[2])
        flat = R.reshape(summed, [-1])
        whole = R.split(joined, 2, axis=2)
        R.output(flat, whole)
    return (flat, whole)
