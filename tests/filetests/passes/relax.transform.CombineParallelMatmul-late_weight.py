# pass: relax.transform.CombineParallelMatmul
@R.function
def main(x: R.Tensor((2, 4), "float32"), w: R.Tensor((4, 3), "float32"), v: R.Tensor((3, 4), "float32"), b: R.Tensor((3,), "float32")):
    with R.dataflow():
        p = R.nn.relu(R.add(R.matmul(x, w), b))
        t = R.permute_dims(v)
        q = R.nn.relu(R.add(R.matmul(x, t), b))
        R.output(p, q)
    return (p, q)
