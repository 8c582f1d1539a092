# A matmul whose blocks stage tiles of A and B in shared memory. Run simulates its threads.
# The CUDA and WGSL tabs show the barriers that the schedule implies.
# With the target `cuda`, the pass list shows each step to them.
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(
        A: T.Buffer((16, 16), "float32"),
        B: T.Buffer((16, 16), "float32"),
        C: T.Buffer((16, 16), "float32"),
    ):
        for i, j, k in T.grid(16, 16, 16):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]


sch = s_tir.Schedule(Module)
block = sch.get_sblock("C")
total = sch.cache_write(block, 0, "local")
i, j, k = sch.get_loops(block)
by, ty = sch.split(i, factors=[None, 8])
bx, tx = sch.split(j, factors=[None, 8])
step, k = sch.split(k, factors=[None, 8])
sch.reorder(by, bx, ty, tx, step, k)
sch.reverse_compute_at(total, tx)
sch.bind(by, "blockIdx.y")
sch.bind(bx, "blockIdx.x")
sch.bind(ty, "threadIdx.y")
sch.bind(tx, "threadIdx.x")
for operand in range(2):
    tile = sch.cache_read(block, operand, "shared")
    sch.compute_at(tile, step)
    row, column = sch.get_loops(tile)[-2:]
    sch.bind(row, "threadIdx.y")
    sch.bind(column, "threadIdx.x")
sch.decompose_reduction(block, step)
