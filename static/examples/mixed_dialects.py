# One module, two dialects: each decorator picks the parser for its function.
# The Relax function calls a kernel that is written by hand in TIR.
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def row_norms(X: T.Buffer((8, 16), "float32"), N: T.Buffer((8, 1), "float32")):
        for i, k in T.grid(8, 16):
            with T.sblock("norm"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    N[vi, 0] = T.float32(0)
                N[vi, 0] = N[vi, 0] + X[vi, vk] * X[vi, vk]

    @R.function
    def main(x: R.Tensor((8, 16), "float32")):
        cls = Module
        with R.dataflow():
            squares = R.call_tir(cls.row_norms, (x,), R.Tensor((8, 1), "float32"))
            y = R.divide(x, R.sqrt(squares))
            R.output(y)
        return y
