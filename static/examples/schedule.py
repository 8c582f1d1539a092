# Each schedule primitive is a step in the pass list: pick one and press Diff.
# Run times the kernel before and after. Try vectorizing `k` to see a refusal.
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(
        A: T.Buffer((32, 32), "float32"),
        B: T.Buffer((32, 32), "float32"),
        C: T.Buffer((32, 32), "float32"),
    ):
        for i, j, k in T.grid(32, 32, 32):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]


sch = s_tir.Schedule(Module)
block = sch.get_sblock("C")
i, j, k = sch.get_loops(block)
j_outer, j_inner = sch.split(j, factors=[None, 16])
sch.reorder(j_outer, k, j_inner)
sch.vectorize(j_inner)
sch.decompose_reduction(block, k)
