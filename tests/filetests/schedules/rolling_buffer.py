@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((10, 10), "float32"), C: T.Buffer((8, 8), "float32")):
        B = T.sblock_alloc_buffer((10, 10))
        for i, j in T.grid(10, 10):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * T.float32(2)
        for i, j in T.grid(8, 8):
            with T.sblock("C"):
                vi, vj = T.axis.remap("SS", [i, j])
                C[vi, vj] = B[vi, vj] + B[vi + 2, vj + 2]

sch = s_tir.Schedule(Module)
i, j = sch.get_loops("C")
i0, i1 = sch.split(i, [None, 4])
j0, j1 = sch.split(j, [None, 4])
sch.reorder(i0, j0, i1, j1)
sch.compute_at("B", j0)
sch.rolling_buffer("B", 0)
