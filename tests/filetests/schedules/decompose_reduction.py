@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 6), "float32"), W: T.Buffer((6, 5), "float32"), B: T.Buffer((4, 5), "float32")):
        for i, j, k in T.grid(4, 5, 6):
            with T.sblock("B"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    B[vi, vj] = T.float32(0)
                B[vi, vj] = B[vi, vj] + A[vi, vk] * W[vk, vj]

sch = s_tir.Schedule(Module)
b = sch.get_sblock("B")
i, j, k = sch.get_loops(b)
sch.decompose_reduction(b, j)
