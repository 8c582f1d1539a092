# pass: SimulateThreads
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2, 4), "float32"), B: T.Buffer((2, 4), "float32")):
    tile = T.alloc_buffer((4,), "float32", scope="shared")
    for tx in T.thread_binding(4, thread="threadIdx.x"):
        for i in range(2):
            tile[tx] = A[i, tx]
            B[i, tx] = tile[3 - tx]
