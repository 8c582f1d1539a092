//! Spellings of each era, and those whose meaning changed.

use tirlab_tests::{check, diagnostics, floats, ints};

use super::{computed, last_result, reprinted};

const OLD: &str = "from tvm.script import tir as T";
const NEW: &str = "from tvm.script import tirx as T";

#[test]
fn round_took_ties_away_through_0_23() {
    let body = "
    for i in range(4):
        Y[i] = T.round(T.float32(i) - 1.5)
    Y[4] = T.round(T.float32(0.4999999701976776))
    Y[5] = T.nearbyint(T.float32(2.5))";
    assert_eq!(computed(OLD, 6, body), [-2.0, -1.0, 1.0, 2.0, 0.0, 2.0]);
    assert_eq!(
        computed(&format!("# {OLD}"), 6, body),
        computed(OLD, 6, body)
    );
    assert_eq!(computed(NEW, 6, body), [-2.0, 0.0, 0.0, 2.0, 0.0, 2.0]);
}

#[test]
fn scalars_are_mutable_from_0_25() {
    let body = "
    total = 1
    for i in range(4):
        total = total + i
    Y[0] = total";
    assert_eq!(computed(NEW, 1, body), [7.0]);
    assert_eq!(computed(OLD, 1, body), [1.0]);
    let old = format!("{OLD}\n@T.prim_func\ndef main(Y: T.Buffer(1)):{body}");
    assert!(diagnostics(&check(old)).contains("makes a new `total`"));
}

#[test]
fn a_number_in_a_bit_operation_takes_the_other_type_in_every_era() {
    for era in [OLD, NEW] {
        let body = "\n    Y[0] = (T.Cast(\"uint8\", Y[0] + 201) & 0xFE) << 1";
        assert_eq!(computed(era, 1, body), [144.0]);
    }
}

#[test]
fn alloc_buffer_belonged_to_a_block_through_0_23() {
    let program = |flag: &str, block: &str| {
        format!(
            "@T.prim_func{flag}\ndef main(A: T.Buffer(1)):\n    B = T.alloc_buffer((1,))\n    with T.{block}(\"b\"):\n        B[0] = A[0]\n"
        )
    };
    assert!(reprinted(&program("", "block")).contains("T.sblock_alloc_buffer("));
    assert!(reprinted(&program("(s_tir=True)", "sblock")).contains("T.alloc_buffer("));
}

#[test]
fn the_spellings_of_0_11_run() {
    let program = r#"
@tvm.script.ir_module
class Module:
    @T.prim_func
    def main(a: T.handle, B: T.Buffer[(3,), "float32"]) -> None:
        T.func_attr({"global_symbol": "main", "tir.noalias": True})
        n = T.var("int32")
        v = T.var("float32")
        A = T.match_buffer(a, [n], dtype="float32")
        weights = T.allocate_const([10, 20, 30], "float32", [3])
        W = T.buffer_decl([3], "float32", data=weights)
        p: T.Ptr[T.float32] = T.allocate([3], "float32", "global")
        P = T.buffer_decl([3], "float32", data=p)
        for i in T.serial(0, n):
            with T.let(v, T.sqrt(A[i], dtype="float32")):
                P[i] = v + W[i]
            B[i] = T.cast(T.if_then_else(i < 2, P[i], T.float32(-1), dtype="float32"), "float32")
"#;
    assert_eq!(
        last_result(program, &[floats(&[4.0, 9.0, 1.0]), floats(&[0.0; 3])]),
        [12.0, 23.0, -1.0]
    );
    assert!(reprinted(program).contains("\"tirx.noalias\": True"));
}

#[test]
fn every_explicit_let_binds() {
    let body = "
    with T.LetStmt(2) as a:
        b = T.int32()
        T.bind(a * 3, var=b)
        c: T.let = b + 1
        d: T.let[T.float64] = c
        e = T.int32()
        Y[0] = d + T.Let(e * e, where={e: a + 1})";
    assert_eq!(computed("", 1, body), [16.0]);
}

#[test]
fn tir_vars_followed_the_outputs_through_0_25() {
    let program = r#"
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n",), "int32")):
        n = T.int64()
        y = R.call_tir(Module.shift, (x,), out_sinfo=R.Tensor((n,), "int32"), tir_vars=R.shape([n * 10]))
        return R.call_tir(Module.shift, (y,), R.Tensor((n,), "int32"), R.shape([n]))

    @T.prim_func
    def shift(a: T.handle, b: T.handle, amount: T.int64):
        m = T.int64(is_size_var=True)
        A, B = T.match_buffer(a, (m,), "int32"), T.match_buffer(b, (m,), "int32")
        for i in range(m):
            B[i] = A[i] + amount
"#;
    assert_eq!(last_result(program, &[ints(&[1, 2])]), [23.0, 24.0]);
}

#[test]
fn each_way_to_name_a_size_in_a_signature_works() {
    let signatures = [
        "n = TypeVar(\"n\")\n@T.prim_func\ndef main(A: T.Buffer((n,), \"int32\"), B: T.Buffer((\"n * T.int64(2)\",), \"int32\")):",
        "@T.prim_func\ndef main[n](A: T.Buffer((n,), \"int32\"), B: T.Buffer((n * 2,), \"int32\")):",
        "@T.prim_func\ndef main(A: T.Buffer((\"n\",), \"int32\"), B: T.Buffer((\"n * 2\",), \"int32\")):\n    n = T.int32()",
    ];
    for signature in signatures {
        let program = format!("{signature}\n    for i in range(n * 2):\n        B[i] = A[i % n]\n");
        assert_eq!(
            last_result(&program, &[ints(&[5, 6]), ints(&[0; 4])]),
            [5.0, 6.0, 5.0, 6.0]
        );
    }
}

#[test]
fn classic_relax_rounds_ties_away_from_zero() {
    let program = |import: &str, body: &str| {
        format!(
            "# from tvm.script import {import} as T\n@R.function\ndef main(x: R.Tensor((5,), \"float32\")):\n    return {body}\n"
        )
    };
    let floats = tirlab_tests::floats;
    let ties = [floats(&[0.5, -2.5, 0.499_999_97, 1.5, f32::INFINITY])];
    let (away, even) = (
        [1.0, -3.0, 0.0, 2.0, f32::INFINITY],
        [0.0, -2.0, 0.0, 2.0, f32::INFINITY],
    );
    tirlab_tests::assert_runs(program("tir", "R.round(x)"), &ties, &[floats(&away)]);
    tirlab_tests::assert_runs(program("tirx", "R.round(x)"), &ties, &[floats(&even)]);
    let quantized =
        "R.astype(R.quantize(x, R.const(1, \"float32\"), R.const(0, \"int8\")), \"float32\")";
    tirlab_tests::assert_runs(
        program("tir", quantized),
        &ties,
        &[floats(&[1.0, -3.0, 0.0, 2.0, 127.0])],
    );
}
