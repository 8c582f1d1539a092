# A graph function computes shapes, allocates its result and calls a kernel.
# pipeline: standard
# target: wasm
# show: lir
# engines: wasm
@I.ir_module
class Module:
    @T.prim_func
    def negate(a: T.handle, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n,), "float32")
        B = T.match_buffer(b, (n,), "float32")
        for i in range(n):
            B[i] = T.float32(0) - A[i]

    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        return R.call_tir(Module.negate, (x,), out_sinfo=R.Tensor((n,), "float32"))
