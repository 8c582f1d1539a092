//! The command line.

use tirlab::exchange::npz;
use tirlab_tests::{floats, ints, repository};

use crate::sandbox::{Sandbox, TIRLAB};

const RELU: &str =
    "@R.function\ndef main(x: R.Tensor((\"n\",), \"float32\")):\n    return R.nn.relu(x)\n";
const DIVIDE: &str = "@T.prim_func\ndef main(A: T.Buffer((2,), \"int32\"), B: T.Buffer((2,), \"int32\")):\n    for i in range(2):\n        B[i] = 12 // A[i]\n";

fn results(sandbox: &Sandbox) -> Vec<tirlab::ir::Tensor> {
    npz::read(&sandbox.read("out.npz"), 1 << 20)
        .unwrap()
        .into_iter()
        .map(|(_, array)| array)
        .collect()
}

#[test]
fn runs_a_file_standard_input_and_a_link_on_each_engine() {
    let sandbox = Sandbox::new()
        .with("relu.py", RELU)
        .with("in.npz", npz::write(&[floats(&[-1., 2.])]).unwrap());
    let link = sandbox
        .tirlab(&["share", "relu.py", "--base", "https://example.org/lab/"])
        .exits_with(0)
        .stdout;
    assert!(link.starts_with("https://example.org/lab/#v1."));
    for (file, engine) in [
        ("relu.py", "native"),
        (link.trim(), "wasm"),
        ("relu.py", "interp"),
    ] {
        sandbox
            .tirlab(&[
                "run", file, "--inputs", "in.npz", "--out", "out.npz", "--engine", engine,
            ])
            .exits_with(0);
        assert_eq!(results(&sandbox), [floats(&[0., 2.])]);
    }
    let piped = sandbox
        .run(
            "sh",
            &["-c", "\"$0\" run - --inputs in.npz < relu.py", TIRLAB],
        )
        .exits_with(0);
    assert_eq!(piped.stdout, "arr_0: float32[2] = [0.0, 2.0]\n");
}

#[test]
fn generated_inputs_take_their_size_from_dim() {
    let sandbox = Sandbox::new().with("relu.py", RELU);
    assert!(
        sandbox
            .tirlab(&["run", "relu.py", "--dim", "n=3"])
            .exits_with(0)
            .stdout
            .contains("float32[3]")
    );
    assert!(
        sandbox
            .tirlab(&["run", "relu.py", "--dim", "m=3"])
            .exits_with(1)
            .stderr
            .contains("no symbolic size `m`")
    );
}

#[test]
fn a_buffer_left_out_starts_as_zeros() {
    let sandbox = Sandbox::new()
        .with("divide.py", DIVIDE)
        .with("in.npz", npz::write(&[ints(&[3, 4])]).unwrap());
    sandbox
        .tirlab(&["run", "divide.py", "--inputs", "in.npz", "--out", "out.npz"])
        .exits_with(0);
    assert_eq!(results(&sandbox), [ints(&[3, 4]), ints(&[4, 3])]);
}

#[test]
fn a_trap_is_located_and_leaves_the_old_output() {
    let sandbox = Sandbox::new()
        .with("divide.py", DIVIDE)
        .with("in.npz", npz::write(&[ints(&[3, 0])]).unwrap())
        .with("out.npz", "old");
    let finished = sandbox
        .tirlab(&["run", "divide.py", "--inputs", "in.npz", "--out", "out.npz"])
        .exits_with(1);
    assert!(
        finished.stderr.contains("divide.py:4:") && finished.stderr.contains("zero"),
        "{}",
        finished.stderr
    );
    assert_eq!(sandbox.read("out.npz"), b"old");
}

#[test]
fn inputs_of_the_wrong_type_name_both_types() {
    let sandbox = Sandbox::new()
        .with("relu.py", RELU)
        .with("in.npz", npz::write(&[ints(&[1])]).unwrap());
    let message = sandbox
        .tirlab(&["run", "relu.py", "--inputs", "in.npz"])
        .exits_with(1)
        .stderr;
    assert!(
        message.contains("is int32[1], but the function takes float32[n]"),
        "{message}"
    );
}

#[test]
fn exit_status_tells_usage_from_fault() {
    let sandbox = Sandbox::new()
        .with("empty.py", "")
        .with("noise.bin", [0xff, 0, 0x80, 7]);
    sandbox.tirlab(&["run"]).exits_with(2);
    sandbox
        .tirlab(&["run", "x.py", "--threads", "0"])
        .exits_with(2);
    for file in [
        "missing.py",
        "empty.py",
        "noise.bin",
        ".",
        "http://localhost/#v1.AAAA",
    ] {
        assert!(
            sandbox
                .tirlab(&["check", file])
                .exits_with(1)
                .stderr
                .contains("error"),
            "{file}"
        );
    }
}

#[test]
fn check_reports_several_errors_as_json() {
    let program = "@R.function\ndef main(x: R.Tensor((2,), \"float32\"), y: R.Tensor((3,), \"float32\")):\n    a = R.add(x, y)\n    b = R.multiply(y, x)\n    return (a, b)\n";
    let report = Sandbox::new()
        .with("bad.py", program)
        .tirlab(&["check", "bad.py", "--json"])
        .exits_with(1)
        .json();
    let lines: Vec<_> = report["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| found["line"].as_u64().unwrap())
        .collect();
    assert_eq!((&report["ok"], lines), (&false.into(), vec![3, 4]));
}

#[test]
fn omitted_constants_show_but_run_only_when_asked() {
    let program = "@R.function\ndef main(x: R.Tensor((2,), \"float32\")):\n    w: R.Tensor((2,), \"float32\") = metadata[\"relax.expr.Constant\"][0]\n    return R.add(x, w)\n";
    let sandbox = Sandbox::new().with("m.py", program);
    assert!(
        sandbox
            .tirlab(&["show", "m.py", "--stage", "asm"])
            .exits_with(0)
            .stderr
            .contains("warning")
    );
    assert!(
        sandbox
            .tirlab(&["run", "m.py"])
            .exits_with(1)
            .stderr
            .contains("--random-constants")
    );
    assert!(
        sandbox
            .tirlab(&["run", "m.py", "--random-constants"])
            .exits_with(0)
            .stdout
            .contains("float32[2]")
    );
}

#[test]
fn shows_every_view() {
    let sandbox = Sandbox::new().with("relu.py", RELU);
    let views = [
        ("tree", "FunctionDef"),
        ("graph", "R.nn.relu"),
        ("tir", "T.max"),
        ("clif", "block0"),
        ("asm", "ret"),
        ("wat", "(module"),
    ];
    for (stage, mark) in views {
        assert!(
            sandbox
                .tirlab(&["show", "relu.py", "--stage", stage])
                .exits_with(0)
                .stdout
                .contains(mark),
            "{stage}"
        );
    }
    for (format, mark) in [("dot", "digraph"), ("svg", "<svg")] {
        assert!(
            sandbox
                .tirlab(&["show", "relu.py", "--stage", "graph", "--format", format])
                .exits_with(0)
                .stdout
                .contains(mark)
        );
    }
}

#[test]
fn opt_lists_runs_and_diffs_passes() {
    let sandbox = Sandbox::new().with("relu.py", RELU);
    assert!(
        sandbox
            .tirlab(&["opt", "--list"])
            .exits_with(0)
            .stdout
            .contains("FuseTIR")
    );
    let legalized = sandbox
        .tirlab(&["opt", "relu.py", "--passes", "LegalizeOps"])
        .exits_with(0)
        .stdout;
    assert!(legalized.contains("R.call_tir") && legalized.contains("T.sblock"));
    let diff = sandbox
        .tirlab(&["opt", "relu.py", "--passes", "LegalizeOps", "--diff"])
        .exits_with(0)
        .stdout;
    assert!(
        diff.contains("+++ LegalizeOps")
            && diff
                .lines()
                .any(|line| line.starts_with('-') && line.contains("R.nn.relu"))
    );
}

#[test]
fn bench_reports_times_and_kernels() {
    let report = Sandbox::new()
        .with("relu.py", RELU)
        .tirlab(&["bench", "relu.py", "--json", "--threads", "1"])
        .exits_with(0)
        .json();
    assert!(
        report["compile_ms"].as_f64().unwrap() > 0.0 && report["run_ms"].as_f64().unwrap() > 0.0
    );
    assert_eq!(report["kernels"][0]["calls"], 1);
}

/// Checks every second example, from the one at `first`. Two tests share them, since a debug build is slow at it.
fn assert_examples_pass_the_pass_checker(first: usize) {
    let examples = std::fs::read_dir(repository().join("static/examples")).unwrap();
    let mut paths: Vec<_> = examples.map(|example| example.unwrap().path()).collect();
    paths.retain(|path| {
        let extension = path.extension().unwrap_or_default();
        // That one is there to show a fault.
        (extension == "py" || extension == "relay") && !path.ends_with("gpu_race.py")
    });
    paths.sort();
    for path in paths.iter().skip(first).step_by(2) {
        let report = Sandbox::new()
            .tirlab(&["bisect", path.to_str().unwrap(), "--json"])
            .exits_with(0)
            .json();
        let last = report["stages"].as_array().unwrap().last().unwrap();
        assert_eq!(last["outcome"], "passed", "{path:?}");
    }
}

#[test]
fn half_of_the_examples_pass_the_pass_checker() {
    assert_examples_pass_the_pass_checker(0);
}

#[test]
fn the_other_examples_pass_the_pass_checker() {
    assert_examples_pass_the_pass_checker(1);
}

#[test]
fn an_unknown_rank_and_dtype_come_from_the_inputs() {
    let program = "@R.function\ndef main(x: R.Tensor):\n    return R.add(x, x)\n";
    let sandbox = Sandbox::new()
        .with("any.py", program)
        .with("in.npz", npz::write(&[ints(&[3, 4])]).unwrap());
    for engine in ["native", "wasm", "interp"] {
        sandbox
            .tirlab(&[
                "run", "any.py", "--inputs", "in.npz", "--out", "out.npz", "--engine", engine,
            ])
            .exits_with(0);
        assert_eq!(results(&sandbox), [ints(&[6, 8])]);
    }
}

#[test]
fn a_binary_file_that_is_no_model_is_named_as_such() {
    let sandbox = Sandbox::new().with("weights.npz", npz::write(&[floats(&[1.0])]).unwrap());
    assert!(
        sandbox
            .tirlab(&["check", "weights.npz"])
            .exits_with(1)
            .stderr
            .contains("binary file")
    );
}
