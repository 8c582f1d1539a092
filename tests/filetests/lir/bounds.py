# A check is proved for B, moved before the loop for A, and made in place for C.
# pipeline: standard
# target: wasm
# show: lir
# engines: wasm
@T.prim_func
def main(A: T.Buffer((16,), "int32"), B: T.Buffer((8,), "int32"), C: T.Buffer((4,), "int32"), N: T.Buffer((1,), "uint8")):
    shift: T.let[T.int32] = T.Cast("int32", N[0] % T.uint8(2))
    for i in range(8):
        B[i] = A[i + shift] + C[T.bitwise_and(B[i], 3)]
