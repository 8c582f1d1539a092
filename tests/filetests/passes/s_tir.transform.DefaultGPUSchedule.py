# pass: s_tir.transform.DefaultGPUSchedule
# The rows are independent, and the running sum along each is not.
@T.prim_func(s_tir=True)
def main(A: T.Buffer((3, 4), "float32"), B: T.Buffer((3, 5), "float32")):
    for i in range(3):
        B[i, 0] = T.float32(0)
    for j, i in T.grid(4, 3):
        B[i, j + 1] = B[i, j] + A[i, j]
