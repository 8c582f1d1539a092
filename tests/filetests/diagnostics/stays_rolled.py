# passes: UnrollLoop
# show: remarks
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4,), "float32")):
    for i in T.unroll(5000):
        A[0] = T.float32(1)
