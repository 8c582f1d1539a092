# pass: tirx.transform.StorageRewrite
# engines: native wasm
# Each iteration of the parallel loop keeps a buffer of its own.
@T.prim_func(s_tir=True)
def main(X: T.Buffer((16,), "float32"), Y: T.Buffer((16,), "float32")):
    for i in T.parallel(2):
        for k in range(2):
            A = T.alloc_buffer((4,), "float32")
            for j in range(4):
                A[j] = X[i * 8 + k * 4 + j]
            for j in range(4):
                Y[i * 8 + k * 4 + j] = A[3 - j]
