# A tensor expression, with the kind of schedule that TVM had up to 0.19.
# Click a `te.compute` to light its loops. Each primitive is a step: pick one and press Diff.
import tvm
from tvm import te

n = 32
A = te.placeholder((n, n), name="A")
B = te.placeholder((n, n), name="B")
k = te.reduce_axis((0, n), name="k")
C = te.compute((n, n), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")
D = te.compute((n, n), lambda i, j: te.max(C[i, j], 0), name="D")

s = te.create_schedule(D.op)
io, jo, ii, ji = s[D].tile(D.op.axis[0], D.op.axis[1], 4, 8)
s[C].compute_at(s[D], jo)
s[C].reorder(k, *C.op.axis)
s[C].vectorize(C.op.axis[1])
s[D].vectorize(ji)

print(tvm.lower(s, [A, B, D]))
