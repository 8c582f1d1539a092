@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 3), "float32"), B: T.Buffer((3, 6), "float32"), C: T.Buffer((4, 6), "float32")):
        for i, j, k in T.grid(4, 6, 3):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]

sch = s_tir.Schedule(Module)
c = sch.get_sblock("C")
sch.reindex_cache_read(c, 1, "shared", lambda i, j, k: (j // 2, k, j % 2))
