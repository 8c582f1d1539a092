# pass: s_tir.transform.UnifyThreadBinding
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2, 4), "float32"), B: T.Buffer((2, 4), "float32")):
    for b in T.thread_binding(2, thread="blockIdx.x"):
        for t in T.thread_binding(4, thread="threadIdx.x"):
            A[b, t] = A[b, t] * T.float32(2)
        for u in T.thread_binding(4, thread="threadIdx.x"):
            B[b, u] = A[b, u]
