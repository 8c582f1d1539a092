# pass: s_tir.transform.LowerOpaqueBlock
@T.prim_func(s_tir=True)
def main(A: T.Buffer((10,), "float32")):
    for i, j in T.grid(3, 4):
        with T.sblock("scale"):
            T.where(i * 4 + j < 10)
            twice = T.sblock_alloc_buffer((1,))
            twice[0] = A[i * 4 + j] * T.float32(2)
            A[i * 4 + j] = twice[0]
