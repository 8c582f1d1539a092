//! The NumPy that runs while parsing. Expected values are NumPy's.

use tirlab::ir::Tensor;
use tirlab::pipeline::Engine;
use tirlab_tests::{check, diagnostics, run};

/// Without its dtype, `R.const` would narrow a 64-bit array, as TVM does.
fn program(lines: &str) -> String {
    format!(
        "import numpy as np\n{lines}\n@R.function\ndef main():\n    return R.const(w, str(w.dtype))\n"
    )
}

fn constant(lines: &str) -> Tensor {
    run(program(lines), Engine::Interp, &[]).remove(0)
}

#[test]
fn arrays_have_numpys_types_shapes_and_values() {
    for line in include_str!("numpy.txt").lines() {
        let (code, expected) = line.split_once("  # ").unwrap();
        let found = constant(&code.replace("; ", "\n"));
        let found = format!(
            "{} {:?} {:?}",
            found.dtype(),
            found.shape(),
            found.to_f64s()
        );
        assert_eq!(found, expected, "{code}");
    }
}

#[test]
fn a_change_that_is_not_followed_makes_the_array_unknown() {
    let changes = [
        "np.put(w, 0, 1)",
        "np.add(w, 1, out=w)",
        "np.exp(w, w)",
        "np.sum(np.ones((2, 2, 2)), 0, None, w)",
        "np.random.shuffle(w)",
        "w.sort()",
        "w.flat[0] = 1",
        "w.view()[0] = 1",
        "v = w.flat\nv[0] = 1",
        "w.shape = (4,)",
        "w[0] = mystery",
        "w += mystery",
        "v = w.T\nmystery(v)",
        "v = w[mystery]\nv[0] = 1",
        "v = w.reshape(mystery)\nv[0] = 1",
        "v = np.diagonal(w)\nv.fill(1)",
        "if mystery: w[0] = 1",
    ];
    for change in changes {
        let compilation = check(program(&format!("w = np.zeros((2, 2))\n{change}")));
        assert!(compilation.diagnostics().has_errors(), "{change}");
    }
}

#[test]
fn random_arrays_are_seeded_and_said_to_be() {
    let lines = "w = np.random.default_rng(0).normal(3, 2, size=4000)";
    let values = constant(lines).to_f64s();
    assert_eq!(values, constant(lines).to_f64s());
    let mean = values.iter().sum::<f64>() / 4000.0;
    let variance = values
        .iter()
        .map(|value| (value - mean).powi(2))
        .sum::<f64>()
        / 4000.0;
    assert!(
        (mean - 3.0).abs() < 0.2 && (variance - 4.0).abs() < 0.4,
        "{mean} {variance}"
    );
    assert!(diagnostics(&check(program(lines))).contains("random"));
}

#[test]
fn an_array_that_no_program_needs_is_not_computed() {
    let lines = "a = np.random.rand(50000, 50000).astype('float32')\nb = a @ a + 1\nw = np.ones(b.shape[0] // 25000)";
    assert_eq!(diagnostics(&check(program(lines))), "");
}
