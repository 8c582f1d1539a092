# pass: s_tir.transform.InjectVirtualThread
@T.prim_func(s_tir=True)
def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    for v in T.thread_binding(2, thread="vthread"):
        own = T.alloc_buffer((4,), scope="local")
        for i in range(4):
            own[i] = A[v * 4 + i]
        for i in range(4):
            B[v * 4 + i] = own[3 - i]
