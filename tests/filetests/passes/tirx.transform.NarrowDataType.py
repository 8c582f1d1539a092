# pass: tirx.transform.NarrowDataType(32)
@T.prim_func(s_tir=True)
def main(A: T.Buffer((T.int64(32),), "float32")):
    for i, j in T.grid(T.int64(4), T.int64(8)):
        A[i * T.int64(8) + j] = T.float32(1)
