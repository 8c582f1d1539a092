//! What TIR's spellings compute.

use tirlab::ir::DType;
use tirlab::pipeline::Engine;
use tirlab_tests::{compile, ints, tensor};

use super::{computed, last_result, reprinted};

#[test]
fn operators_promote_as_tvm_does() {
    // `z` is an int32 zero that is not known while parsing.
    let cases = [
        ("(z - 7) // 2", -4.0),
        ("(z - 7) % 2", 1.0),
        ("T.truncdiv(z - 7, 2) * 10 + T.truncmod(z - 7, 2)", -31.0),
        ("T.uint8(z + 255) + 1", 256.0),
        ("T.uint8(z + 255) + T.uint8(1)", 0.0),
        ("T.uint32(z) + (z - 1)", 4294967295.0),
        ("T.float16(z + 2048) + 1", 2048.0),
        ("T.float16(z + 2048) + 1.0", 2049.0),
        ("T.float64(z) + 0.1", 0.1),
        ("T.int32(T.float32(z) - 2.7)", -2.0),
        ("T.float32(z + 7) // 2 + T.float32(z - 7) % 4", 4.0),
        ("T.ceildiv(z + 7, 2)", 4.0),
        ("~z", -1.0),
        ("0 <= z < 1 and not z > 0", 1.0),
        (
            "T.isinf(T.infinity('float32') + z) and T.isfinite(T.max_value('float16'))",
            1.0,
        ),
        ("T.q_multiply_shift(z + 101, 1 << 30, 31, -1)", 25.0),
        (
            "T.Shuffle([T.Ramp(z, 3, 4), T.Broadcast(z + 9, 2)], [2])",
            6.0,
        ),
    ];
    for (expression, value) in cases {
        let body = format!("\n    z: T.let = T.int32(Y[0])\n    Y[0] = {expression}");
        assert_eq!(computed("", 1, &body), [value], "{expression}");
    }
}

#[test]
fn float_literals_keep_every_bit() {
    let values = [
        0.1 + 0.2,
        5e-324,
        f64::MAX,
        -1.5e-30,
        f64::NEG_INFINITY,
        -0.0,
    ];
    let stores = values
        .iter()
        .enumerate()
        .map(|(index, value)| format!("\n    Y[{index}] = T.float64(\"{value:?}\")"));
    let results = computed("", values.len(), &stores.collect::<String>());
    assert_eq!(
        results.into_iter().map(f64::to_bits).collect::<Vec<_>>(),
        values.map(f64::to_bits)
    );
}

#[test]
fn loops_with_starts_steps_and_exits() {
    let body = "
    for i in T.serial(2, 5):
        Y[0] += i
    for i in range(1, 10, 4):
        Y[1] += i
    for i in range(7, 0, -3):
        Y[2] = Y[2] * 10 + i
    n = 0
    while True:
        n += 1
        if n % 2 == 1:
            continue
        if n > 6:
            break
        Y[3] += n";
    assert_eq!(computed("", 4, body), [9.0, 15.0, 741.0, 12.0]);
}

#[test]
fn a_tuple_assignment_reads_before_it_writes() {
    let body = "
    a, b = 0, 1
    for _ in range(10):
        a, b = b, a + b
    Y[0] = a";
    assert_eq!(computed("", 1, body), [55.0]);
}

#[test]
fn a_scalar_that_never_changes_needs_no_storage() {
    let text = reprinted(
        "@T.prim_func\ndef main(A: T.Buffer(4)):\n    for i in range(2):\n        j = i * 2\n        A[j] = 0\n",
    );
    assert!(
        text.contains("j: T.let") && !text.contains("alloc"),
        "{text}"
    );
}

#[test]
fn views_slices_and_masks() {
    let program = r#"
@T.prim_func
def main(A: T.Buffer((2, 4), "int32"), B: T.Buffer((8,), "int32")):
    flat = A.view(-1)
    B[0:4] = flat[0:8:2] + T.Broadcast(100, 4)
    tail = T.decl_buffer((4,), "int32", data=B.data, elem_offset=4)
    tail.vstore([0], A[1, 0:4], predicate=T.Ramp(0, 1, 4) < 3)
"#;
    let inputs = [
        tensor(DType::I32, &[2, 4], &[0, 1, 2, 3, 4, 5, 6, 7]),
        ints(&[-1; 8]),
    ];
    assert_eq!(
        last_result(program, &inputs),
        [100.0, 102.0, 104.0, 106.0, 4.0, 5.0, 6.0, -1.0]
    );
}

#[test]
fn blocks_with_init_predicates_and_matched_regions() {
    let program = r#"
@T.prim_func(s_tir=True)
def main(A: T.Buffer((2, 4), "int32"), B: T.Buffer((2,), "int32")):
    for i, k in T.grid(2, 4):
        with T.sblock("sum"):
            vi = T.axis.remap("S", [i])
            vk = T.axis.reduce((0, 3), k)
            T.where(k < 3)
            T.reads(A[vi, 1:4])
            row = T.match_buffer(A[vi, 1:4], (3,), "int32", offset_factor=1)
            with T.init():
                B[vi] = 0
            B[vi] += row[vk]
"#;
    let inputs = [
        tensor(DType::I32, &[2, 4], &[0, 1, 2, 3, 4, 5, 6, 7]),
        ints(&[9, 9]),
    ];
    assert_eq!(last_result(program, &inputs), [6.0, 18.0]);
}

#[test]
fn a_function_calls_one_that_follows_it() {
    let program = r#"
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((1,), "int32")):
        A[0] = Module.twice(A[0]) + 1

    @T.prim_func(private=True)
    def twice(x: T.int32) -> T.int32:
        T.evaluate(T.ret(x * 2))
"#;
    assert_eq!(last_result(program, &[ints(&[20])]), [41.0]);
}

#[test]
fn gpu_and_external_calls_print_but_do_not_run() {
    let program = r#"
@T.prim_func
def main(A: T.Buffer((32,), "float32")):
    T.func_attr({"target": T.target({"kind": "cuda", "keys": ["gpu"]})})
    tx = T.env_thread("threadIdx.x")
    T.launch_thread(tx, 32)
    T.attr("default", "pragma_note", 1)
    A[tx] = T.call_extern("float32", "lookup", A.access_ptr("r"), tx)
    T.tvm_storage_sync("shared")
    T.call_packed("note", T.address_of(tx))
"#;
    let text = reprinted(program);
    for kept in [
        "threadIdx.x",
        "pragma_note",
        "T.call_extern(\"float32\", \"lookup\"",
        "T.tvm_storage_sync(\"shared\")",
    ] {
        assert!(text.contains(kept), "`{kept}` is not in\n{text}");
    }
    let compilation = compile(program);
    let inputs = [tensor(DType::F32, &[32], &[0; 32])];
    let error = compilation
        .load(Engine::Interp)
        .and_then(|code| code.run(&inputs))
        .unwrap_err();
    assert!(error.message().contains("not supported"), "{error}");
}

#[test]
fn ldexp_overflows_only_if_its_result_does() {
    use tirlab::ir::DType;
    for (dtype, limit) in [(DType::F32, 120), (DType::F64, 1000)] {
        let program = format!(
            "@T.prim_func\ndef main(A: T.Buffer((3,), \"{dtype}\"), N: T.Buffer((3,), \"int32\")):\n    for i in range(3):\n        A[i] = T.log2(T.ldexp(A[i], N[i]) + T.{dtype}(i // 2))\n"
        );
        let values = tirlab_tests::tensor(dtype, &[3], &[2f64.powi(-limit), 2f64.powi(limit), 0.0]);
        let powers = tirlab_tests::ints(&[2 * limit, -2 * limit, i32::MAX]);
        let expected = tirlab_tests::tensor(dtype, &[3], &[limit, -limit, 0]);
        tirlab_tests::assert_runs(program, &[values, powers.clone()], &[expected, powers]);
    }
}
