# passes: ConvertLayout
# The layout lasts through a channel shuffle, a split and a resize.
@R.function
def main(x: R.Tensor((1, 16, 8, 8), "float32"), w: R.Tensor((32, 16, 1, 1), "float32")):
    with R.dataflow():
        mixed = R.nn.conv2d(x, w)
        groups = R.permute_dims(R.reshape(mixed, (1, 4, 8, 8, 8)), axes=[0, 2, 1, 3, 4])
        halves = R.split(R.reshape(groups, (1, 32, 8, 8)), 2, axis=1)
        y = R.image.resize2d(halves[0] * halves[1], (4, 4), method="nearest_neighbor")
        R.output(y)
    return y
