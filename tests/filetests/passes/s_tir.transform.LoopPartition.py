# pass: s_tir.transform.LoopPartition
@T.prim_func(s_tir=True)
def main(A: T.Buffer((10,), "float32")):
    for i, j in T.grid(3, 4):
        if i * 4 + j < 10:
            A[i * 4 + j] = A[i * 4 + j] + T.float32(1)
