# expect: error
# pass: relax.transform.BindSymbolicVars
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((8, 4), "float32")):
    for i, j in T.grid(4, 8):
        B[j, i] = A[i, j]
