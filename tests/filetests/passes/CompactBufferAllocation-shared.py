# pass: CompactBufferAllocation
# A shared buffer keeps an element for every thread.
@T.prim_func(s_tir=True)
def main(A: T.Buffer((8,), "float32"), C: T.Buffer((8,), "float32")):
    for t in T.thread_binding(8, thread="threadIdx.x"):
        with T.sblock("thread"):
            staged = T.sblock_alloc_buffer((64,), scope="shared")
            own = T.sblock_alloc_buffer((64,), scope="local")
            staged[t] = A[t]
            own[t] = staged[t]
            C[t] = own[t]
