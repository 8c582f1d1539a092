//! Memory that a kernel reads before it writes it holds zeros, on every engine and in every call.

use tirlab::ir::Tensor;
use tirlab::pipeline::Compilation;
use tirlab_tests::{ENGINES, compile, expect, floats};

use crate::sandbox::Sandbox;

/// The second call would find what the first one left.
#[track_caller]
fn assert_each_call_gives(program: &str, inputs: &[Tensor], expected: &[f32]) {
    let compilation = compile(program);
    for engine in ENGINES {
        let code = expect(&compilation, compilation.load(engine));
        for call in 0..2 {
            let results = expect(&compilation, code.run(inputs));
            assert_eq!(
                results.last(),
                Some(&floats(expected)),
                "call {call} on {engine:?}"
            );
        }
    }
}

fn clears_memory(compilation: &Compilation) -> bool {
    let listing = expect(compilation, compilation.listing("lir"));
    listing.iter().any(|line| line.text.contains("store.u8"))
}

#[test]
fn a_temporary_starts_as_zeros() {
    for allocation in ["T.alloc_buffer((1001,))", "T.decl_buffer((1001,))"] {
        let program = format!(
            r#"@T.prim_func
def main(A: T.Buffer((2,), "float32"), B: T.Buffer((2,), "float32")):
    total = {allocation}
    for i in range(2):
        total[i * 1000] = total[i * 1000] + A[i]
    for i in range(2):
        B[i] = total[i * 1000]
"#
        );
        assert_each_call_gives(&program, &[floats(&[1., 2.]), floats(&[9.; 2])], &[1., 2.]);
    }
}

const CALLS: &str = r#"@I.ir_module
class Module:
    @T.prim_func
    def kernel(A: T.Buffer((5,), "float32"), B: T.Buffer((5,), "float32")):
        BODY

    @R.function
    def main(x: R.Tensor((5,), "float32")):
        y = R.call_tir(Module.kernel, (x,), out_sinfo=R.Tensor((5,), "float32"))
        z = R.call_tir(Module.kernel, (y,), out_sinfo=R.Tensor((5,), "float32"))
        w = R.call_tir(Module.kernel, (z,), out_sinfo=R.Tensor((5,), "float32"))
        return R.add(w, x)
"#;

#[test]
fn a_kernels_new_output_starts_as_zeros() {
    let x = [floats(&[1., 2., 3., 4., 5.])];
    let accumulates = CALLS.replace("BODY", "for i in range(5): B[i] = B[i] + A[i]");
    assert_each_call_gives(&accumulates, &x, &[2., 4., 6., 8., 10.]);
    assert!(clears_memory(&compile(accumulates)));
    let writes_part = CALLS.replace("BODY", "for i in range(4): B[i] = A[i + 1]");
    assert_each_call_gives(&writes_part, &x, &[5., 7., 3., 4., 5.]);
}

#[test]
fn memory_that_is_written_first_is_not_cleared() {
    let program = CALLS.replace("BODY", "for i in range(5): B[i] = A[4 - i]");
    assert!(!clears_memory(&compile(program)));
}

#[test]
fn an_input_that_is_only_read_must_be_given() {
    let program = r#"@T.prim_func
def main(A: T.Buffer((2,), "float32"), B: T.Buffer((2,), "float32"), C: T.Buffer((2,), "float32")):
    for i in range(2):
        C[i] = C[i] + A[i] + B[i]
"#;
    let compilation = compile(program);
    let given = |names: &[&str]| {
        let arrays = names
            .iter()
            .map(|name| (name.to_string(), floats(&[1., 2.])));
        compilation.bind_inputs(arrays.collect())
    };
    assert_eq!(given(&["A", "B"]).unwrap()[2], floats(&[0.; 2]));
    assert_eq!(
        given(&["A", "C"]).unwrap_err().message(),
        "the inputs have no array for `B`"
    );
}

#[test]
fn bisect_names_a_read_of_unwritten_memory() {
    let program = r#"@T.prim_func
def main(B: T.Buffer((2,), "float32")):
    scratch = T.alloc_buffer((2,), "float32")
    scratch[0] = T.float32(1)
    for i in range(2):
        B[i] = scratch[i]
"#;
    let finished = Sandbox::new()
        .with("kernel.py", program)
        .tirlab(&["bisect", "kernel.py"])
        .exits_with(1);
    let said = finished.stdout + &finished.stderr;
    assert!(
        said.contains("`scratch[1]` is read before it is written"),
        "{said}"
    );
}
