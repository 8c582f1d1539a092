# expect: error
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2,), "int32")):
    for i in range(2):
        A[i] = 6 // i
