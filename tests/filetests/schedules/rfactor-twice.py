# The second block of partial results has its reduction before its row, as in TVM.
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((3, 16), "float32"), B: T.Buffer((3,), "float32")):
        for i, k in T.grid(3, 16):
            with T.sblock("B"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    B[vi] = T.float32(0)
                B[vi] = B[vi] + A[vi, vk]

sch = s_tir.Schedule(Module)
b = sch.get_sblock("B")
sch.rfactor(sch.split(sch.get_loops(b)[1], [None, 8])[1], 0)
sch.rfactor(sch.split(sch.get_loops(b)[1], [4, None])[0], 0)
