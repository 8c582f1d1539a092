# expect: error
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 6), "float32"), B: T.Buffer((6, 8), "float32")):
        for i, j in T.grid(6, 8):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = T.if_then_else(1 <= vi and vi < 5 and 1 <= vj and vj < 7, A[vi - 1, vj - 1], T.float32(0))

sch = s_tir.Schedule(Module)
b = sch.get_sblock("B")
i, j = sch.get_loops(b)
sch.reindex(b, ("read", 0))
