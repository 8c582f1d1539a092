# pass: tirx.transform.UnrollLoop
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4,), "float32")):
    for i in T.unroll(3):
        A[i + 1] = A[i] + T.float32(1)
