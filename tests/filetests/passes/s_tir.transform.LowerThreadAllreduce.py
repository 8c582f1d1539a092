# pass: s_tir.transform.LowerCrossThreadReduction
# pass: s_tir.transform.LowerThreadAllreduce
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2, 6), "float32"), B: T.Buffer((2,), "float32")):
    for i in T.thread_binding(2, thread="blockIdx.x"):
        for outer in range(2):
            for tx in T.thread_binding(3, thread="threadIdx.x"):
                with T.sblock("B"):
                    vi = T.axis.spatial(2, i)
                    vk = T.axis.reduce(6, outer * 3 + tx)
                    with T.init():
                        B[vi] = T.float32(0)
                    B[vi] = B[vi] + A[vi, vk]
