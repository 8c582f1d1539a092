# pass: tirx.transform.UnrollLoop(config={"tir.UnrollLoop": {"auto_max_step": 4}})
@T.prim_func(s_tir=True)
def main(A: T.Buffer((8, 2), "float32")):
    for i, j in T.grid(8, 2):
        A[i, j] = T.float32(1)
