@T.prim_func(s_tir=True)
def described(a: T.handle, b: T.handle):
    A = T.match_buffer(a, (6,), "float32", offset_factor=1)
    B = T.match_buffer(b, (6,), "float32", offset_factor=1)
    with T.sblock("root"):
        T.reads(A[0:6])
        T.writes(B[0:6])
        for i in range(6):
            with T.sblock("each"):
                vi = T.axis.spatial(6, i)
                B[vi] = A[vi] * T.float32(2)

@T.prim_func(s_tir=True)
def implemented(a: T.handle, b: T.handle):
    A = T.match_buffer(a, (6,), "float32", offset_factor=1)
    B = T.match_buffer(b, (6,), "float32", offset_factor=1)
    with T.sblock("root"):
        T.reads(A[0:6])
        T.writes(B[0:6])
        for i in T.vectorized(6):
            B[i] = A[i] + A[i]

s_tir.TensorIntrin.register("twice", described, implemented)

@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 6), "float32"), B: T.Buffer((4, 6), "float32")):
        for i, j in T.grid(4, 6):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * T.float32(2)

sch = s_tir.Schedule(Module)
b = sch.get_sblock("B")
i, j = sch.get_loops(b)
sch.tensorize(j, "twice")
