# pass: tirx.transform.RemoveNoOp
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4,), "float32")):
    for i in range(4):
        T.evaluate(0)
    for i in range(4):
        if i < 2:
            T.evaluate(i + 1)
        A[i] = T.float32(1)
