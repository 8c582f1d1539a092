# A module that Python builds, from operators and from a tensor expression.
# Click a line to light the loops that it becomes.
from tvm import relax, te


def scale_rows(x, factors):
    return te.compute(x.shape, lambda i, j: x[i, j] * factors[i], name="scale_rows")


x = relax.Var("x", relax.TensorType((4, 16), "float32"))
factors = relax.Var("factors", relax.TensorType((4,), "float32"))
weights = [relax.Var(f"w{i}", relax.TensorType((16, 16), "float32")) for i in range(2)]

bb = relax.BlockBuilder()
with bb.function("main", [x, factors, *weights]):
    with bb.dataflow():
        y = bb.emit_te(scale_rows, x, factors)
        for w in weights:
            y = bb.emit(relax.op.matmul(y, w))
            y = bb.emit(relax.op.nn.relu(y))
        y = bb.emit_output(y)
    bb.emit_func_output(y)

bb.get().show()
