# A parallel loop becomes a task, and its vector is cut into registers.
# pipeline: standard
# target: wasm
# show: lir
# engines: wasm
@T.prim_func
def main(A: T.Buffer((4, 8), "int8"), B: T.Buffer((4, 8), "float32")):
    for i in T.parallel(4):
        for j in T.vectorized(8):
            B[i, j] = T.Cast("float32", A[i, j]) * T.float32(0.5) + B[i, j]
