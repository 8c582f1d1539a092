use tirlab::pipeline::{Compiler, Engine, Input, Options};
use tirlab::source::DiagnosticKind;
use tirlab_tests::{assert_runs, compile, floats, ints};

use super::kernel;

#[test]
fn an_address_whose_base_lies_before_its_buffer_does_not_trap() {
    let body = "
    for i in range(A[0]):
        B[i] = A[i - 3000000 + A[1]] + A[3000001 - A[1] + i]";
    let text = kernel(
        r#"A: T.Buffer((3,), "int32"), B: T.Buffer((2,), "int32")"#,
        body,
    );
    let a = ints(&[2, 3_000_000, 5]);
    assert_runs(
        text,
        &[a.clone(), ints(&[0, 0])],
        &[a, ints(&[3_000_002, 3_000_005])],
    );
}

#[test]
fn minimum_and_maximum_give_the_second_operand_for_a_nan() {
    let body = "
    for i in T.vectorized(5):
        C[i] = T.min(A[i], B[i])
        D[i] = T.max(A[i], B[i])";
    let params = ["A", "B", "C", "D"]
        .map(|name| format!("{name}: T.Buffer((5,))"))
        .join(", ");
    let nan = f32::NAN;
    let (a, b, zeros) = (
        floats(&[nan, 1., 2., 5., nan]),
        floats(&[3., nan, 4., 0., 6.]),
        floats(&[0.; 5]),
    );
    let expected = [
        a.clone(),
        b.clone(),
        floats(&[3., nan, 2., 0., 6.]),
        floats(&[3., nan, 4., 5., 6.]),
    ];
    assert_runs(
        kernel(&params, body),
        &[a, b, zeros.clone(), zeros],
        &expected,
    );
}

#[test]
fn memory_grows_up_to_its_limit_and_a_refusal_is_not_fatal() {
    let body = "
    size: T.let[T.int32] = A[0]
    room = T.alloc_buffer((size,), \"int32\")
    for i in range(size):
        room[i] = i
    A[0] = room[size - 1]";
    let text = kernel(r#"A: T.Buffer((1,), "int32")"#, body);
    let compilation = Compiler::new()
        .with_max_memory(8 << 20)
        .compile(Input::new("test.py", text), &Options::default());
    let code = compilation.load(Engine::Wasm).unwrap();
    assert_eq!(
        code.run(&[ints(&[4 << 20])]).unwrap_err().kind(),
        DiagnosticKind::Limit
    );
    for _ in 0..3 {
        assert_eq!(
            code.run(&[ints(&[1 << 20])]).unwrap(),
            [ints(&[(1 << 20) - 1])]
        );
    }
}

#[test]
fn jumps_leave_the_right_loop() {
    let body = "
    for i in range(5):
        if i == 1:
            continue
        while A[i] < 100:
            A[i] = A[i] * 2
            if A[i] > 20:
                break
        if i == 3:
            break";
    let compilation = compile(kernel(r#"A: T.Buffer((5,), "int32")"#, body));
    let results = compilation
        .load(Engine::Wasm)
        .unwrap()
        .run(&[ints(&[1, 2, 3, 200, 5])])
        .unwrap();
    assert_eq!(results, [ints(&[32, 2, 24, 200, 5])]);
}
