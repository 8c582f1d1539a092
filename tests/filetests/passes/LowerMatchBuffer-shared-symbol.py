# pass: LowerMatchBuffer
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2, 6), "int32"), B: T.Buffer((2, 4), "int32")):
    stride = T.int32()
    with T.sblock("first"):
        rows = T.match_buffer(A[0:2, 0:2], (2, 2), "int32", strides=(stride, 1))
        rows[0, 0] = stride
    with T.sblock("second"):
        others = T.match_buffer(B[0:2, 0:2], (2, 2), "int32", strides=(stride, 1))
        others[0, 0] = stride
