# pass: s_tir.transform.LowerMatchBuffer
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 8), "float32")):
    for i in range(4):
        with T.sblock("row"):
            row = T.match_buffer(A[i, 0:8], (8,))
            for j in range(8):
                row[j] = row[j] + T.float32(1)
