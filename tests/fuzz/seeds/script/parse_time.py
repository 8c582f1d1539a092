N, name = 2 ** 2, f"int{32}"
@T.macro
def put(B, *at, value=1):
    B[at] = value
@T.prim_func
def main(a: T.handle, B: T.Buffer[(N, 4), name]):
    n = T.int32()
    A = T.match_buffer(a, [n], name, strides=[1])
    total = sum([A[k] for k in range(N) if k % 2])
    while total < 9 and not n == 0:
        total += T.Cast(name, T.exp(1.5)) << 1
    V = B.view(-1)
    V[0:4] = T.Ramp(total, 1, 4) if n > 1 else V[4:12:2]
    put(B, 0, 1, value=(lambda x: x // 3)(total))
    assert n > 0, "empty"
