# pass: tirx.transform.VectorizeLoop
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for j in T.vectorized(4):
        A[j] = T.float32(1)
        if j < 3:
            B[j] = T.float32(2)
