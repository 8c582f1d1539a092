# pass: tirx.transform.CommonSubexprElim
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 3), "float32"), C: T.Buffer((5,), "float32")):
    for i, k in T.grid(4, 3):
        with T.sblock("C"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi + 1] = T.float32(0)
            C[vi + 1] = C[vi + 1] + A[vi, vk]
