import numpy as np, onnx, tvm
from tvm import relax, relay, te, topi

A, B = te.placeholder((2, 4), name="A"), te.placeholder((4, 4), name="B")
k = te.reduce_axis((0, 4))
C = te.compute((2, 4), lambda i, j: te.sum(A[i, k] * B[j, k], axis=k), name="C")
a, b, r = te.placeholder((2,)), te.placeholder((2, 2)), te.reduce_axis((0, 2))
c = te.compute((2,), lambda j: te.sum(a[r] * b[j, r], axis=r))
def code(ins, outs):
    def part(resets):
        ib = tvm.tir.ir_builder.create()
        x, y, z = (ib.buffer_ptr(it) for it in ins + outs)
        with ib.for_range(0, 2) as j:
            z[j] = 0 if resets else z[j] + x[0] * y[j, 0] + x[1] * y[j, 1]
        return ib.get()
    return part(True), part(True), part(False)
view = tvm.tir.decl_buffer(b.shape, b.dtype, offset_factor=1, strides=[te.var("s"), 1])
s = te.create_schedule(C.op)
jo, ko, ji, ki = s[C].tile(C.op.axis[1], k, 2, 2)
s[C].tensorize(ji, te.decl_tensor_intrin(c.op, code, binds={b: view}))
tvm.lower(s, [A, B, C])
