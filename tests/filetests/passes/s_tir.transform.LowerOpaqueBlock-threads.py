# pass: s_tir.transform.LowerOpaqueBlock
# The launch has no barrier yet, so the function says that one is implied.
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2, 4), "float32"), B: T.Buffer((2, 4), "float32")):
    for bx in T.thread_binding(2, thread="blockIdx.x"):
        for tx in T.thread_binding(4, thread="threadIdx.x"):
            with T.sblock("reverse"):
                tile = T.sblock_alloc_buffer((4,), scope="shared")
                tile[tx] = A[bx, tx]
                B[bx, tx] = tile[3 - tx]
