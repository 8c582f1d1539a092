# expect: error
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 3), "float32"), B: T.Buffer((3, 6), "float32"), bias: T.Buffer((6,), "float32"), D: T.Buffer((4, 6), "float32")):
        C = T.sblock_alloc_buffer((4, 6))
        for i, j, k in T.grid(4, 6, 3):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
        for i, j in T.grid(4, 6):
            with T.sblock("D"):
                vi, vj = T.axis.remap("SS", [i, j])
                D[vi, vj] = T.max(C[vi, vj] + bias[vj], T.float32(0))

sch = s_tir.Schedule(Module)
sch.fuse_reduction_epilogue("C", "D")
