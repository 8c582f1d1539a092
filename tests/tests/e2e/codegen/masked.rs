//! Loads and stores of a vector's first few lanes.

use tirlab::ir::Tensor;
use tirlab::pipeline::Options;
use tirlab_tests::{compile_with, expect, floats, ints, runs_here};

use super::{GENERATORS, INTERPRETER, run_as_written};

/// Adds the first `N[0]` elements from `A[N[1]]` on to those from `B[3]` on, in a vector of 28 lanes.
///
/// Without its loop, `wide` leaves it to Cranelift.
fn kernel(has_loop: bool) -> String {
    let mask = "T.Ramp(0, 1, 28) < T.Broadcast(count, 28)";
    let load = |buffer: &str, start: &str| {
        format!("T.masked_load(\"float32x28\", {buffer}, T.Ramp({start}, 1, 28), {mask})")
    };
    let (a, b) = (load("A", "start"), load("B", "3"));
    let opening = if has_loop {
        "for i in range(2)"
    } else {
        "if count != 1000"
    };
    format!(
        r#"@T.prim_func
def main(A: T.Buffer((20,), "float32"), B: T.Buffer((30,), "float32"), N: T.Buffer((2,), "int32")):
    count: T.let[T.int32] = N[0]
    start: T.let[T.int32] = N[1]
    {opening}:
        B.vstore([T.Ramp(3, 1, 28)], T.Select({mask}, {a} + {b}, T.Broadcast(T.float32(-1), 28)), predicate={mask})
"#
    )
}

fn inputs(count: i32, start: i32) -> [Tensor; 3] {
    let counting = |count: u8| floats(&(1..=count).map(f32::from).collect::<Vec<_>>());
    [counting(20), counting(30), ints(&[count, start])]
}

#[test]
fn only_the_lanes_that_are_set_are_touched_or_checked() {
    let sound = [(i32::MIN, 0), (0, 9999), (1, 19), (8, 12), (17, 1), (20, 0)];
    let faulty = [(1, -1), (1, 20), (9, 12), (21, 0), (i32::MAX, 0)];
    for program in [kernel(true), kernel(false)] {
        for generator in GENERATORS {
            for (count, start) in sound {
                let expected =
                    run_as_written(&program, INTERPRETER, &inputs(count, start)).unwrap();
                let results = run_as_written(&program, generator, &inputs(count, start));
                assert_eq!(
                    results.unwrap(),
                    expected,
                    "{count} from {start} on {generator:?}"
                );
            }
            for (count, start) in faulty {
                let error = run_as_written(&program, generator, &inputs(count, start)).unwrap_err();
                assert!(
                    error.message().contains("out of bounds"),
                    "{count} from {start}: {error}"
                );
            }
        }
    }
}

#[test]
fn wide_needs_one_instruction_for_each() {
    if runs_here("wide") {
        let mut options = Options::default();
        options.target = Some("wide".to_owned());
        let compilation = compile_with(kernel(true), &options);
        let lines = expect(&compilation, compilation.listing("asm"));
        let masked = lines.iter().filter(|line| line.text.contains("vmaskmovps"));
        // Two loads and a store, of four registers each.
        assert_eq!(masked.count(), 12);
    }
}
