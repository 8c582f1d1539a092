# pass: tirx.transform.NarrowDataType(32)
@T.prim_func(s_tir=True)
def main(A: T.Buffer((T.int64(4),), "float32")):
    B = T.alloc_buffer((T.int64(4),), "float32")
    B[0] = A[0]
    for i in range(T.int64(4)):
        A[i] = B[0]
