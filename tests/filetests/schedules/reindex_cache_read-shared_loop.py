# The copy stands in the loop that makes what it copies.
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 6), "float32"), C: T.Buffer((4, 6), "float32")):
        B = T.sblock_alloc_buffer((4, 6))
        for i, j in T.grid(4, 6):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * T.float32(2)
        for i, j in T.grid(4, 6):
            with T.sblock("C"):
                vi, vj = T.axis.remap("SS", [i, j])
                C[vi, vj] = B[vi, 5 - vj] + T.float32(1)

sch = s_tir.Schedule(Module)
first, _ = sch.get_loops("B")
second, _ = sch.get_loops("C")
sch.merge(first, second)
sch.reindex_cache_read("C", 0, "local", lambda i, j: (j, i))
