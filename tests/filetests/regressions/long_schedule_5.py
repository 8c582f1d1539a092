# A generated kernel on which a schedule once changed the answer, with the calls that are accepted.
# pipeline: standard
# show: traces
# engines: native wasm
@T.prim_func(s_tir=True)
def main(x: T.handle, y: T.handle):
    X = T.match_buffer(x, (2, 5), "int32")
    Y = T.match_buffer(y, (2, 1), "int32")
    t1 = T.sblock_alloc_buffer((2, 2), "int32")
    t2 = T.sblock_alloc_buffer((2, 2), "int32")
    for a, b in T.grid(2, 2):
        with T.sblock("t1"):
            i, j = T.axis.remap("SS", [a, b])
            t1[i, j] = X[i, j * 2 + 1]
    for a, b in T.grid(2, 2):
        with T.sblock("t2"):
            i, j = T.axis.remap("SS", [a, b])
            t2[i, j] = t1[i, j] * 3 + t1[i, j] + j
    for a, b in T.grid(2, 1):
        with T.sblock("Y"):
            i, j = T.axis.remap("SS", [a, b])
            Y[i, j] = t2[i, j * 2 + 1]
def apply_trace(sch):
    b0 = sch.get_sblock(name="Y", func_name="main")
    l1, l2 = sch.get_loops(block=b0)
    b3 = sch.get_sblock(name="t2", func_name="main")
    l4, l5 = sch.get_loops(block=b3)
    l6, l7 = sch.split(loop=l1, factors=[3, None])
    b8 = sch.get_sblock(name="t2", func_name="main")
    l9, l10 = sch.get_loops(block=b8)
    b11 = sch.get_sblock(name="t1", func_name="main")
    l12, l13 = sch.get_loops(block=b11)
    sch.parallel(loop=l10)
    b14 = sch.get_sblock(name="Y", func_name="main")
    l15, l16, l17 = sch.get_loops(block=b14)
    b18 = sch.get_sblock(name="t2", func_name="main")
    l19, l20 = sch.get_loops(block=b18)
    l21 = sch.add_unit_loop(block_or_loop=b14)
    b22 = sch.get_sblock(name="t1", func_name="main")
    l23, l24 = sch.get_loops(block=b22)
    b25 = sch.get_sblock(name="t2", func_name="main")
    l26, l27 = sch.get_loops(block=b25)
    sch.compute_at(block=b22, loop=l26, preserve_unit_loops=True, index=-1)
    b28 = sch.get_sblock(name="Y", func_name="main")
    l29, l30, l31, l32 = sch.get_loops(block=b28)
    b33 = sch.get_sblock(name="t1", func_name="main")
    l34, l35, l36 = sch.get_loops(block=b33)
    sch.reverse_compute_inline(block=b28)
    b37 = sch.get_sblock(name="t1", func_name="main")
    l38, l39, l40 = sch.get_loops(block=b37)
    b41 = sch.get_sblock(name="t1", func_name="main")
    l42, l43, l44 = sch.get_loops(block=b41)
    sch.parallel(loop=l39)
    b45 = sch.get_sblock(name="t2", func_name="main")
    l46, l47 = sch.get_loops(block=b45)
    b48 = sch.get_sblock(name="t2", func_name="main")
    l49, l50 = sch.get_loops(block=b48)
    b51 = sch.cache_write(block=b45, write_buffer_index=0, storage_scope="local")
    b52 = sch.get_sblock(name="t2", func_name="main")
    l53, l54 = sch.get_loops(block=b52)
    b55 = sch.get_sblock(name="Y_local", func_name="main")
    l56, l57 = sch.get_loops(block=b55)
    b58 = sch.cache_write(block=b52, write_buffer_index=0, storage_scope="local")
    b59 = sch.get_sblock(name="Y_local_local", func_name="main")
    l60, l61 = sch.get_loops(block=b59)
    b62 = sch.get_sblock(name="Y_local_local", func_name="main")
    l63, l64 = sch.get_loops(block=b62)
    l65, l66 = sch.split(loop=l61, factors=[None, 2])
    b67 = sch.get_sblock(name="Y_local_local", func_name="main")
    l68, l69, l70 = sch.get_loops(block=b67)
    b71 = sch.get_sblock(name="t2", func_name="main")
    l72, l73 = sch.get_loops(block=b71)
    sch.reorder(l70, l69, l68)
    b74 = sch.get_sblock(name="Y_local_local", func_name="main")
    l75, l76, l77 = sch.get_loops(block=b74)
    b78 = sch.get_sblock(name="Y_local", func_name="main")
    l79, l80 = sch.get_loops(block=b78)
    sch.unroll(loop=l75)
    b81 = sch.get_sblock(name="Y_local", func_name="main")
    l82, l83 = sch.get_loops(block=b81)
    b84 = sch.get_sblock(name="t1", func_name="main")
    l85, l86, l87 = sch.get_loops(block=b84)
    sch.reorder(l83, l82)
    pass
