# pass: tirx.transform.NarrowDataType(32)
@T.prim_func(s_tir=True)
def main(A: T.Buffer((T.int64(4),), "int64")):
    for i in range(T.int64(4)):
        A[i] = i * T.int64(3000000000)
