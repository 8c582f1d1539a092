# pass: tirx.transform.CommonSubexprElim
@T.prim_func(s_tir=True)
def main(A: T.Buffer((32,), "float32"), B: T.Buffer((32,), "float32")):
    for i, j in T.grid(4, 8):
        B[i * 8 + j] = A[i * 8 + j] + A[i * 8]
