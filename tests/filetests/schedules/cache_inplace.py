@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 6), "float32")):
        for i in range(4):
            with T.sblock("scan"):
                vi = T.axis.spatial(4, i)
                for j in range(5):
                    A[vi, j + 1] = A[vi, j + 1] + A[vi, j]

sch = s_tir.Schedule(Module)
sch.cache_inplace("scan", 0, "local")
