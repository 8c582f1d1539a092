# pass: s_tir.transform.HoistIfThenElse
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 8), "float32")):
    for i, j in T.grid(4, 8):
        if i < 2:
            A[i, j] = T.float32(0)
        else:
            A[i, j] = T.float32(1)
