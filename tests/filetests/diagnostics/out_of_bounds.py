# expect: error
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4,), "float32")):
    for i in range(4):
        A[i + 1] = T.float32(1)
