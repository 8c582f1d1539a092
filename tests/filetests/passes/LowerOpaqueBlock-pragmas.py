# pass: LowerOpaqueBlock
@T.prim_func(s_tir=True)
def main(A: T.Buffer((1,), "float32")):
    with T.sblock("b"):
        T.sblock_attr({"pragma_name": "text", "pragma_count": 2, "pragma_share": 0.5})
        A[0] = T.float32(1)
