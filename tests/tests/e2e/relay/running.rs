use tirlab::ir::{DType, Tensor};
use tirlab_tests::{assert_runs, assert_traps, check, floats, tensor};

fn int(value: i32) -> Tensor {
    tensor(DType::I32, &[], &[value])
}

#[test]
fn global_functions_recurse() {
    let program = "def @even(%n: int32) -> bool { if (%n == 0) { True } else { @odd(%n - 1) } }
        def @odd(%n: int32) -> bool { if (%n == 0) { False } else { @even(%n - 1) } }
        def @factorial(%n: int32) { if (%n <= 1) { 1 } else { %n * @factorial(%n - 1) } }
        def @main(%n: int32) { (@factorial(%n), @even(%n)) }";
    assert_runs(
        program,
        &[int(5)],
        &[int(120), tensor(DType::BOOL, &[], &[0])],
    );
}

#[test]
fn closures_keep_what_they_captured() {
    let program = "def @main(%x: Tensor[(2), float32], %n: int32) {
        let %step = fn (%total) { %total + %x };
        let %x = %x * 100f;
        let %loop = fn (%i: int32, %total: Tensor[(2), float32]) {
            if (%i < %n) { %loop(%i + 1, %step(%total)) } else { %total }
        };
        %loop(0, %x)
    }";
    assert_runs(
        program,
        &[floats(&[1.0, 2.0]), int(3)],
        &[floats(&[103.0, 206.0])],
    );
}

#[test]
fn a_fused_function_takes_its_arguments_in_order() {
    let program = "def @main(%x: Tensor[(2), float32], %y: Tensor[(2), float32]) {
        %1 = fn (%a: Tensor[(2), float32], %b: Tensor[(2), float32], Primitive=1) { %0 = exp(%b - %b); %0 - %a };
        %1(%x, %y)
    }";
    assert_runs(
        program,
        &[floats(&[3.0, 5.0]), floats(&[7.0, 9.0])],
        &[floats(&[-2.0, -4.0])],
    );
}

#[test]
fn a_generic_function_runs_at_each_type() {
    let program = "def @swap[A, B](%p: (A, B)) -> (B, A) { (%p.1, %p.0) }
        def @main(%x: Tensor[(1), float32]) { @swap((@swap((%x, 2)), 3)) }";
    assert_runs(
        program,
        &[floats(&[1.5])],
        &[int(3), int(2), floats(&[1.5])],
    );
}

#[test]
fn any_size_is_bound_by_the_argument() {
    let program = "def @double(%x: Tensor[(?), float32]) { concatenate((%x, %x)) }
        def @main(%x: Tensor[(?), float32]) { negative(@double(%x)) }";
    assert_runs(
        program,
        &[floats(&[1.0, 2.0])],
        &[floats(&[-1.0, -2.0, -1.0, -2.0])],
    );
}

#[test]
fn a_higher_order_program_checks_but_does_not_run() {
    let program = "def @main(%x: int32) {\n let %r = ref(%x);\n ref_read(%r) }";
    assert!(check(program).checked().is_ok());
    assert_traps(program, &[int(1)], 2, &["ref", "not supported"]);
}

#[test]
fn an_unused_higher_order_function_is_no_obstacle() {
    assert_runs(
        "def @apply(%f: fn () -> int32) { %f() }\ndef @main() { 4 }",
        &[],
        &[int(4)],
    );
}
