//! The pass checker on dumps, the reducer and bug reports. Planted passes are in `planted_faults`.

mod mutation;
mod programs;
mod reducing;
mod traces;
mod verdicts;

use crate::sandbox::{Sandbox, TIRLAB};

fn kernel(body: &str) -> String {
    let params = "A: T.Buffer((4,), \"float32\"), B: T.Buffer((4,), \"float32\")";
    format!(
        "@I.ir_module\nclass Module:\n    @T.prim_func\n    def main({params}):\n        for i in range(4):\n            {body}\n"
    )
}

const SOUND: &str = "B[i] = A[i] * T.float32(2) + T.float32(1)";
const REORDERED: &str = "B[i] = T.float32(1) + A[i] + A[i]";
const WRONG: &str = "B[i] = A[i] * T.float32(2) + T.Select(i == 2, T.float32(5), T.float32(1))";

fn dump(bodies: &[&str]) -> Sandbox {
    let stages = bodies
        .iter()
        .enumerate()
        .map(|(number, body)| (format!("dump/{number:03}_Pass{number}.py"), kernel(body)));
    stages.fold(
        Sandbox::new().with("dump/notes.txt", "not a stage"),
        |sandbox, (name, text)| sandbox.with(&name, text),
    )
}

fn outcomes(report: &serde_json::Value) -> Vec<&str> {
    report["stages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stage| stage["outcome"].as_str().unwrap())
        .collect()
}

#[test]
fn names_the_stage_the_element_and_the_store() {
    let sandbox = dump(&[SOUND, SOUND, REORDERED, WRONG, SOUND]);
    let report = sandbox
        .tirlab(&["bisect", "dump", "--json"])
        .exits_with(1)
        .json();
    assert_eq!(report["first_bad"], "003_Pass3");
    assert_eq!(
        outcomes(&report),
        ["reference", "passed", "passed", "failed"]
    );
    assert!(
        report["stages"][3]["reason"]
            .as_str()
            .unwrap()
            .contains("element [2] of result 1")
    );
    assert!(report["statement"].as_str().unwrap().contains("T.Select"));
    let text = sandbox.tirlab(&["bisect", "dump"]).exits_with(1).stdout;
    assert!(
        text.contains("003_Pass3.py:6:") && text.contains("+++ 003_Pass3"),
        "{text}"
    );
}

#[test]
fn a_stage_fails_if_it_traps_or_is_ill_formed() {
    for (body, reason) in [
        ("B[i] = A[i + 1]", "traps"),
        ("lost = T.float32()\n            B[i] = lost", "ill-formed"),
    ] {
        let report = dump(&[SOUND, body])
            .tirlab(&["bisect", "dump", "--json"])
            .exits_with(1)
            .json();
        assert!(
            report["stages"][1]["reason"]
                .as_str()
                .unwrap()
                .contains(reason),
            "{report}"
        );
    }
}

#[test]
fn a_stage_that_cannot_be_compared_is_skipped() {
    let packed = "T.call_packed(\"run\", A.data)";
    let report = dump(&[SOUND, packed, packed, "B[i] = = 1", SOUND])
        .tirlab(&["bisect", "dump", "--json"])
        .exits_with(0)
        .json();
    assert!(report["first_bad"].is_null());
    assert_eq!(
        outcomes(&report),
        ["reference", "skipped", "skipped", "skipped", "passed"]
    );
    dump(&[packed]).tirlab(&["bisect", "dump"]).exits_with(1);
}

#[test]
fn a_log_blames_the_pass_that_made_the_bad_stage() {
    let log = |heading: &dyn Fn(&str) -> String| {
        let sections = [("First", SOUND), ("Second", REORDERED), ("Third", WRONG)];
        format!(
            "starting\n{}done in 3 s\n",
            sections
                .map(|(pass, body)| format!("{}\n{}\n", heading(pass), kernel(body)))
                .concat()
        )
    };
    let after = log(&|pass| {
        format!("After Running Pass: transform.PassInfo(opt_level=0, name=\"{pass}\", required=())")
    });
    let before = log(&|pass| {
        format!(
            "Before Running Pass: The meta data of the pass - pass name: {pass}, opt_level: 0\n"
        )
    });
    let sandbox = Sandbox::new()
        .with("after.log", after.replace('\n', "\r\n"))
        .with("before.log", before);
    assert_eq!(
        sandbox
            .tirlab(&["bisect", "after.log", "--json"])
            .exits_with(1)
            .json()["first_bad"],
        "002_Third"
    );
    assert_eq!(
        sandbox
            .tirlab(&["bisect", "before.log", "--json"])
            .exits_with(1)
            .json()["first_bad"],
        "002_Second"
    );
    assert!(
        sandbox
            .tirlab(&["bisect", "after.log"])
            .stdout
            .contains("after.log:24:")
    );
}

#[test]
fn omitted_constants_keep_their_values_when_they_are_renumbered() {
    let graph = |first: usize, second: usize| {
        let constant = |index, size| {
            format!(
                ": R.Tensor(({size},), \"float32\") = metadata[\"relax.expr.Constant\"][{index}]"
            )
        };
        let (a, b) = (constant(first, 4), constant(second, 1));
        format!(
            "@R.function\ndef main(x: R.Tensor((4,), \"float32\")):\n    a{a}\n    b{b}\n    return R.add(R.multiply(x, a), b)\n"
        )
    };
    let sandbox = Sandbox::new()
        .with("d/000_A.py", graph(0, 1))
        .with("d/001_B.py", graph(1, 0));
    let sandbox = sandbox.with("d/002_C.py", graph(1, 0).replace("R.add", "R.subtract"));
    assert_eq!(
        outcomes(
            &sandbox
                .tirlab(&["bisect", "d", "--json"])
                .exits_with(1)
                .json()
        ),
        ["reference", "passed", "failed"]
    );
}

#[test]
fn a_report_holds_a_program_that_tirlab_reads_back() {
    let sandbox = dump(&[SOUND, WRONG]);
    sandbox
        .tirlab(&["bisect", "dump", "--report", "report.md"])
        .exits_with(1);
    let report = String::from_utf8(sandbox.read("report.md")).unwrap();
    for part in [
        "first bad stage: 001_Pass1",
        "### Expected",
        "### Actual",
        "assert_allclose",
        "TVM 0.27",
        "#v2.",
    ] {
        assert!(report.contains(part), "`{part}` is not in\n{report}");
    }
    let original = sandbox
        .tirlab(&["run", "dump/000_Pass0.py"])
        .exits_with(0)
        .stdout;
    assert_eq!(
        sandbox.tirlab(&["run", "report.md"]).exits_with(0).stdout,
        original
    );
}

/// Thirty loops over ten buffers, one of which takes a square root.
fn haystack() -> String {
    let params: Vec<String> = (0..10)
        .map(|n| format!("B{n}: T.Buffer((24, 6), \"float32\")"))
        .collect();
    let nest = |n: usize| {
        let value = if n == 17 {
            "T.sqrt(T.abs(B3[i, j]))"
        } else {
            "B1[i, j] * T.float32(0.5)"
        };
        format!(
            "    for i, j in T.grid(24, 6):\n        if i > j:\n            B{}[i, j] = B2[i, j] + {value}\n",
            n % 10
        )
    };
    format!(
        "@T.prim_func\ndef main({}):\n{}",
        params.join(", "),
        (0..30).map(nest).collect::<String>()
    )
}

#[test]
fn reduces_to_what_an_outside_command_needs() {
    let sandbox = Sandbox::new().with("big file.py", haystack());
    sandbox
        .tirlab(&[
            "reduce",
            "big file.py",
            "--test",
            "grep -q 'T.sqrt'",
            "-o",
            "small.py",
        ])
        .exits_with(0);
    let small = String::from_utf8(sandbox.read("small.py")).unwrap();
    assert!(
        small.contains("T.sqrt")
            && small.lines().count() <= 5
            && small.matches("T.Buffer").count() == 1,
        "{small}"
    );
    sandbox
        .tirlab(&["run", "small.py", "--engine", "interp"])
        .exits_with(0);
}

#[test]
fn reduces_a_graph_and_its_sizes() {
    let chain: String = ["exp", "nn.relu", "tanh", "negative", "sigmoid", "abs"]
        .map(|op| format!("    x = R.add(R.{op}(x), y)\n"))
        .concat();
    let tensor = "R.Tensor((32, 16), \"float32\")";
    let sandbox = Sandbox::new().with(
        "big.py",
        format!("@R.function\ndef main(x: {tensor}, y: {tensor}):\n{chain}    return x\n"),
    );
    let test = format!("sh -c '\"{TIRLAB}\" show \"$0\" --stage tir | grep -q T.tanh'");
    sandbox
        .tirlab(&["reduce", "big.py", "--test", &test, "-o", "small.py"])
        .exits_with(0);
    let small = String::from_utf8(sandbox.read("small.py")).unwrap();
    assert!(
        small.contains("R.tanh") && !small.contains("R.add") && small.contains("(1, 1)"),
        "{small}"
    );
}

#[test]
fn keeps_the_same_error_and_refuses_a_test_that_never_held() {
    let faulty = haystack().replace("T.abs(B3[i, j])", "B3[i + 1, j]");
    let sandbox = Sandbox::new()
        .with("big.py", faulty)
        .with("small.py", "precious");
    assert!(
        sandbox
            .tirlab(&["reduce", "big.py", "--test", "false", "-o", "small.py"])
            .exits_with(1)
            .stderr
            .contains("does not hold")
    );
    assert_eq!(sandbox.read("small.py"), b"precious");
    sandbox
        .tirlab(&[
            "reduce",
            "big.py",
            "--same-error",
            "--engine",
            "interp",
            "-o",
            "small.py",
        ])
        .exits_with(0);
    assert!(
        String::from_utf8(sandbox.read("small.py"))
            .unwrap()
            .lines()
            .count()
            <= 6
    );
    assert!(
        sandbox
            .tirlab(&["run", "small.py"])
            .exits_with(1)
            .stderr
            .contains("out of bounds")
    );
}

#[test]
fn no_pass_is_blamed_for_a_program_that_traps_as_it_was_written() {
    let sandbox = Sandbox::new().with("kernel.py", kernel("B[i] = A[i + 1]"));
    assert!(
        sandbox
            .tirlab(&["bisect", "kernel.py", "--json"])
            .exits_with(1)
            .json()["first_bad"]
            .is_null()
    );
    assert!(
        sandbox
            .tirlab(&["bisect", "kernel.py"])
            .exits_with(1)
            .stdout
            .contains("no pass is at fault")
    );
}
