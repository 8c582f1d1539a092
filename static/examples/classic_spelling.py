# TVMScript as it was written in 2022, which today's TVM refuses.
# The TIR pane shows the same kernel in today's spelling.
@tvm.script.ir_module
class Module:
    @T.prim_func
    def main(a: T.handle, b: T.handle) -> None:
        T.func_attr({"global_symbol": "main", "tir.noalias": True})
        A = T.match_buffer(a, [16, 34], dtype="float32")
        B = T.match_buffer(b, [16, 32], dtype="float32")
        for i in T.serial(0, 16):
            for j in T.serial(0, 32):
                with T.block("blur"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    B[vi, vj] = (A[vi, vj] + A[vi, vj + 1] + A[vi, vj + 2]) / T.float32(3)
