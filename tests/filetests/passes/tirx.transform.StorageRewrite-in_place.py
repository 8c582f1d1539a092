# pass: tirx.transform.StorageRewrite
# engines: native wasm
# `B` takes the place of `A`. `C` cannot take that of `B`, since each of its elements is stored twice.
@T.prim_func(s_tir=True)
def main(X: T.Buffer((8,), "float32")):
    A = T.alloc_buffer((8,), "float32")
    B = T.alloc_buffer((8,), "float32")
    C = T.alloc_buffer((8,), "float32")
    for i in range(8):
        A[i] = X[7 - i]
    for i, j in T.grid(2, 4):
        B[i * 4 + j] = A[i * 4 + j] * T.float32(2)
    for k, i in T.grid(2, 8):
        C[i] = B[i] + T.float32(1)
    for i in range(8):
        X[i] = C[i]
