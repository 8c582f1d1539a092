# pass: s_tir.transform.PlanAndUpdateBufferAllocationLocation
# The buffer stays around its view, although the inner loop carries nothing.
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 4), "float32")):
    C = T.sblock_alloc_buffer((4, 4))
    for i in range(4):
        with T.sblock("row"):
            vi = T.axis.spatial(4, i)
            row = T.match_buffer(C[vi, 0:4], (4,))
            for j in range(4):
                row[j] = A[vi, j] * T.float32(2)
                A[vi, j] = row[j]
