# The loop ends before the pipeline has filled.
# pass: s_tir.transform.InjectSoftwarePipeline
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2, 4), "float32"), C: T.Buffer((2, 4), "float32")):
    for i in T.serial(2, annotations={"software_pipeline_stage": [0, 3], "software_pipeline_order": [0, 1]}):
        with T.sblock("iteration"):
            B = T.sblock_alloc_buffer((4,))
            for j in range(4):
                B[j] = A[i, j] * T.float32(2)
            for j in range(4):
                C[i, j] = B[j] + T.float32(1)
