# pass: tirx.transform.VectorizeLoop
# TVM vectorizes this loop, and changes its answer.
@T.prim_func(s_tir=True)
def main(A: T.Buffer((5,), "float32")):
    for j in T.vectorized(4):
        A[j + 1] = A[j] * T.float32(2)
