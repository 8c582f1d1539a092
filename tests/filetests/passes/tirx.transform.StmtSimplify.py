# pass: tirx.transform.StmtSimplify
@T.prim_func(s_tir=True)
def main(A: T.Buffer((32,), "float32")):
    for i, j in T.grid(4, 8):
        if i * 8 + j < 32:
            A[(i * 8 + j) // 8 * 8 + (i * 8 + j) % 8] = T.float32(1)
