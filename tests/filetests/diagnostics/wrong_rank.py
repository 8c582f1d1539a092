# expect: error
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 4), "float32")):
    A[0] = T.float32(1)
