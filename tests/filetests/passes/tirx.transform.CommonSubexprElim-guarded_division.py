# pass: tirx.transform.CommonSubexprElim
# A division stays behind its guard.
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2,), "int32")):
    for i in range(2):
        if i > 0:
            A[0] = 6 // i
        if i > 0:
            A[1] = 6 // i
