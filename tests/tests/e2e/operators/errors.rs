//! Calls that are refused, and what is said about them.

use tirlab_tests::{assert_rejected, check, compile};

use super::{BODY_LINE, program};

const PARAMS: &str = "a: R.Tensor((6, 7), 'float32'), b: R.Tensor((9,), 'float32'), i: R.Tensor((7,), 'int32'), \
                      x: R.Tensor((1, 4, 5, 5), 'float32'), w: R.Tensor((2, 3, 3, 3), 'float32')";

#[test]
fn errors_show_both_values_and_the_rule() {
    for (call, mentions) in [
        ("R.multiply(a, b)", &["(6, 7)", "(9,)", "equal or 1"][..]),
        ("R.add(a, i)", &["float32 and int32", "astype"]),
        ("R.matmul(a, b)", &["inner sizes", "7 and 9"]),
        ("R.sum(a, axis=[5])", &["axis 5", "rank 2"]),
        ("R.sum(a, axis=[1, -1])", &["axis 1 twice"]),
        ("R.sum(a, keepdim=True)", &["did you mean `keepdims`"]),
        ("R.nn.sofmax(a)", &["did you mean", "softmax"]),
        ("R.matmul(a)", &["needs `x2`"]),
        ("R.exp(i)", &["floats", "int32"]),
        ("R.reshape(a, (5, -1))", &["42", "(5, -1)"]),
        ("R.concat((a, b))", &["one rank"]),
        ("R.nn.conv2d(x, w)", &["channels", "4 and 3"]),
        ("R.nn.conv2d(x, w, data_layout='NCHH')", &["NCHW", "NCHH"]),
        ("R.nn.max_pool2d(x, 2, strides=0)", &["`strides`", "(0,)"]),
        ("R.take(b, R.const(9, 'int32'))", &["index 9", "size is 9"]),
        ("R.strided_slice(a, [0], [0], [3], [0])", &["not 0"]),
        ("R.einsum((a, b), 'ij,j->k')", &["cannot broadcast"]),
        ("R.zeros((2**40, 2**40), 'int8')", &["too large"]),
    ] {
        assert_rejected(program(PARAMS, call), BODY_LINE, mentions);
    }
}

#[test]
fn independent_errors_are_all_reported_and_dependent_ones_are_not() {
    let body = "R.add(a, b)\n    z = R.exp(y)\n    v = R.sum(a, axis=3)";
    let compilation = check(program(PARAMS, body));
    let lines = compilation
        .diagnostics()
        .iter()
        .map(|error| compilation.source().position(error.span().start).line);
    assert_eq!(lines.collect::<Vec<_>>(), [BODY_LINE, BODY_LINE + 2]);
}

/// Calls every operator in the reference with seeded nonsense. Each call is refused, or compiles to valid code.
#[test]
fn no_arguments_make_an_operator_fail_internally() {
    let params = format!(
        "{PARAMS}, e: R.Tensor((0, 7), 'float32'), s: R.Tensor((), 'float32'), \
         n: R.Tensor(('k', 7), 'float32'), u: R.Tensor()"
    );
    let operands = [
        "a", "a", "x", "x", "b", "i", "w", "e", "s", "n", "u", "(a, n)", "(i,)", "(2, 7)", "()",
        "1", "-1",
    ];
    let values = [
        "0", "1", "-1", "2", "[1, 2]", "[0]", "[]", "None", "True", "2**62", "'int8'", "0.5",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let rounds = std::env::var("TIRLAB_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let reference = tirlab::ops::reference();
    for (name, signature) in reference
        .lines()
        .filter_map(|row| row.strip_prefix("| `")?.split_once(")`")?.0.split_once('('))
    {
        for _ in 0..rounds {
            let mut arguments = Vec::new();
            for param in signature.split(", ").filter(|param| !param.is_empty()) {
                match param.split_once('=') {
                    Some((key, _)) if rng.u8(..4) == 0 => {
                        arguments.push(format!("{key}={}", rng.choice(values).unwrap()))
                    }
                    Some(_) => {}
                    None => arguments.push(
                        if rng.u8(..5) == 0 {
                            rng.choice(values)
                        } else {
                            rng.choice(operands)
                        }
                        .unwrap()
                        .to_owned(),
                    ),
                }
            }
            let call = format!("{name}({})", arguments.join(", "));
            println!("{call}");
            let compilation = compile(program(&params, &call));
            let bug = compilation
                .diagnostics()
                .iter()
                .find(|found| found.kind() == tirlab::source::DiagnosticKind::Bug);
            assert_eq!(bug, None, "in {call}");
        }
    }
}
