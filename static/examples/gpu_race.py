# The shared-memory matmul as a GPU runs it. Under T.launch_thread no barrier is implied,
# and one is missing: press Run to see the race. Then put it back, where the comment is.
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(
        A: T.Buffer((16, 16), "float32"),
        B: T.Buffer((16, 16), "float32"),
        C: T.Buffer((16, 16), "float32"),
    ):
        by = T.launch_thread("blockIdx.y", 2)
        bx = T.launch_thread("blockIdx.x", 2)
        A_tile = T.alloc_buffer((8, 8), "float32", scope="shared")
        B_tile = T.alloc_buffer((8, 8), "float32", scope="shared")
        total = T.alloc_buffer((1,), "float32", scope="local")
        ty = T.launch_thread("threadIdx.y", 8)
        tx = T.launch_thread("threadIdx.x", 8)
        total[0] = T.float32(0)
        for step in range(2):
            A_tile[ty, tx] = A[by * 8 + ty, step * 8 + tx]
            B_tile[ty, tx] = B[step * 8 + ty, bx * 8 + tx]
            T.tvm_storage_sync("shared")
            for k in range(8):
                total[0] = total[0] + A_tile[ty, k] * B_tile[k, tx]
            # T.tvm_storage_sync("shared")
        C[by * 8 + ty, bx * 8 + tx] = total[0]
