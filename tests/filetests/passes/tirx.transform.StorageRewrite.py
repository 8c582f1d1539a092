# pass: tirx.transform.StorageRewrite
@T.prim_func(s_tir=True)
def main(X: T.Buffer((16,), "float32"), Y: T.Buffer((16,), "float32")):
    for i in range(2):
        A = T.alloc_buffer((8,), "float32")
        for j in range(8):
            A[j] = X[i * 8 + j]
        B = T.alloc_buffer((8,), "float32")
        for j in range(8):
            B[j] = A[7 - j]
        C = T.alloc_buffer((16,), "float32")
        for j in range(16):
            C[j] = B[j // 2] * T.float32(2)
        for j in range(8):
            Y[i * 8 + j] = C[j] + C[15 - j]
