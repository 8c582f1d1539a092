# The first stage would read the row before it is written.
# pass: s_tir.transform.InjectSoftwarePipeline
@T.prim_func(s_tir=True)
def main(A: T.Buffer((8, 4), "float32"), C: T.Buffer((8, 4), "float32")):
    for i in T.serial(8, annotations={"software_pipeline_stage": [0, 1], "software_pipeline_order": [0, 1]}):
        with T.sblock("iteration"):
            B = T.sblock_alloc_buffer((4,))
            for j in range(4):
                B[j] = A[i, j] + C[T.max(i - 1, 0), j]
            for j in range(4):
                C[i, j] = B[j] + T.float32(1)
