//! `share`: programs, models, dumps and inputs, as links and as files.

use tirlab::exchange::link::{Link, SharedFile};
use tirlab::exchange::npz;
use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::Options;
use tirlab_tests::{floats, repository};

use crate::onnx::model::Graph;
use crate::sandbox::Sandbox;

fn stage(formula: &str) -> String {
    format!("@R.function\ndef main(x: R.Tensor((2,), \"float32\")):\n    return {formula}\n")
}

fn dump() -> Sandbox {
    Sandbox::new()
        .with("d/000_Input.py", stage("R.add(x, x)"))
        .with("d/001_Wrong.py", stage("R.multiply(x, x)"))
        .with(
            "in.npz",
            npz::write_named(&[("x".to_owned(), floats(&[3., 4.]))]).unwrap(),
        )
}

/// A product with a matrix of `columns` columns.
fn model(columns: usize) -> Sandbox {
    let graph = Graph::default()
        .input("x", DType::F32, &["2", "600"])
        .weight(
            "w",
            Tensor::seeded(DType::F32, vec![600, columns], 1).unwrap(),
        )
        .node("y = MatMul(x, w)", &[]);
    Sandbox::new().with("m.onnx", graph.model(20))
}

#[track_caller]
fn share(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let finished = sandbox.tirlab(&[&["share"], arguments].concat());
    finished.exits_with(0).stdout.trim().to_owned()
}

#[test]
fn a_dump_travels_with_its_inputs_and_its_verdict() {
    let sandbox = dump();
    let link = share(&sandbox, &["d", "--inputs", "in.npz"]);
    let verdict = Link::parse(&link).unwrap().verdict.unwrap();
    assert_eq!(verdict.first_bad.as_deref(), Some("001_Wrong"));
    share(&sandbox, &["d", "--inputs", "in.npz", "-o", "bug.tirlab"]);
    for shared in [&link, "bug.tirlab"] {
        let text = sandbox.tirlab(&["bisect", shared]).exits_with(1).stdout;
        assert!(
            text.contains("`001_Wrong`: element [0] of result 0 is 9.0, expected 6.0"),
            "{text}"
        );
        assert!(
            sandbox
                .tirlab(&["run", shared])
                .exits_with(0)
                .stdout
                .contains("[6.0, 8.0]")
        );
    }
}

#[test]
fn a_model_travels_whole_or_without_its_weights() {
    let small = model(2);
    let results = |sandbox: &Sandbox, file| sandbox.tirlab(&["run", file]).exits_with(0).stdout;
    let link = share(&small, &["m.onnx"]);
    assert_eq!(results(&small, &link), results(&small, "m.onnx"));

    let large = model(600);
    assert!(
        large
            .tirlab(&["share", "m.onnx"])
            .exits_with(1)
            .stderr
            .contains("-o NAME")
    );
    share(&large, &["m.onnx", "-o", "m.tirlab"]);
    assert_eq!(
        Link::from_file(&large.read("m.tirlab")).unwrap().files[0].bytes,
        large.read("m.onnx")
    );
    let bare = share(&large, &["m.onnx", "--without-weights"]);
    assert_eq!(Link::parse(&bare).unwrap().left_out, ["the weights"]);
    assert!(
        large
            .tirlab(&["fmt", &bare])
            .exits_with(0)
            .stdout
            .contains("(600, 600)")
    );
    assert!(
        large
            .tirlab(&["run", &bare])
            .exits_with(1)
            .stderr
            .contains("left out the weights")
    );
}

#[test]
fn a_model_takes_its_external_data_along() {
    let graph = Graph::default()
        .input("x", DType::F32, &["2"])
        .external("w", "data/w.bin", "0")
        .node("y = Add(x, w)", &[]);
    let sandbox = Sandbox::new()
        .with("m.onnx", graph.model(20))
        .with("data/w.bin", floats(&[5., 6.]).bytes());
    let expected = sandbox.tirlab(&["run", "m.onnx"]).exits_with(0).stdout;
    let link = share(&sandbox, &["m.onnx"]);
    assert_eq!(
        Sandbox::new().tirlab(&["run", &link]).exits_with(0).stdout,
        expected
    );
}

#[test]
fn choices_that_name_nothing_are_refused_but_a_faulty_program_is_not() {
    let sandbox = dump().with("faulty.py", stage("R.add(x, y)"));
    share(&sandbox, &["faulty.py"]);
    for file in ["d/000_Input.py", "d", "faulty.py"] {
        for flag in ["--passes", "--target", "--entry"] {
            let error = sandbox
                .tirlab(&["share", file, flag, "nonesuch"])
                .exits_with(1)
                .stderr;
            assert!(error.contains("nonesuch"), "{error}");
        }
    }
    sandbox
        .tirlab(&["share", "d", "--entry", "mai"])
        .exits_with(1);
}

#[test]
fn stages_that_are_near_copies_cost_little_more_than_one() {
    let mut random = fastrand::Rng::with_seed(0);
    let text: String = (0..4_000)
        .map(|_| format!("x = {}\n", random.u64(..)))
        .collect();
    let length = |count: usize| {
        let file = |number| SharedFile {
            name: format!("{number}_Pass.py"),
            bytes: format!("{text}y = {number}").into_bytes(),
        };
        let link = Link::of_files((0..count).map(file).collect(), Options::default());
        let fragment = link.to_fragment().unwrap();
        assert_eq!(Link::parse(&fragment).unwrap(), link);
        fragment.len()
    };
    assert!(length(40) < length(1) * 11 / 10);
}

#[test]
fn a_link_opens_as_mail_delivers_it() {
    let link = share(&dump(), &["d"]);
    let lines: Vec<&str> = link
        .as_bytes()
        .chunks(23)
        .map(|line| str::from_utf8(line).unwrap())
        .collect();
    for copied in [
        format!("{link}>"),
        format!("{link}%3E"),
        format!("> <{}>\n>\n> Thanks", lines.join("\r\n> ")),
        lines.join("=\n"),
    ] {
        assert!(Link::looks_like(&copied), "{copied}");
        assert_eq!(Link::parse(&copied).unwrap(), Link::parse(&link).unwrap());
    }
    assert!(!Link::looks_like("#v1.2 of the kernel\nx = 1"));
}

#[test]
fn a_damaged_link_or_file_gets_plain_words() {
    let sandbox = dump();
    let link = share(&sandbox, &["d"]);
    share(&sandbox, &["d", "-o", "whole.tirlab"]);
    let whole = sandbox.read("whole.tirlab");
    let sandbox = sandbox.with("cut.tirlab", &whole[..whole.len() - 9]);
    for damaged in [&link[..link.len() - 9], "cut.tirlab"] {
        let error = sandbox.tirlab(&["check", damaged]).exits_with(1).stderr;
        assert!(
            error.contains("is damaged: it has been cut short or changed"),
            "{error}"
        );
    }
}

#[test]
fn a_link_and_a_file_of_version_2_open_whole() {
    let fixture =
        |name: &str| std::fs::read(repository().join("tests/fixtures").join(name)).unwrap();
    let link = Link::parse(str::from_utf8(&fixture("link_v2.txt")).unwrap()).unwrap();
    assert_eq!(link, Link::from_file(&fixture("shared_v2.tirlab")).unwrap());
    let files: Vec<_> = link
        .files
        .iter()
        .map(|file| (&*file.name, file.bytes.clone()))
        .collect();
    let stages = [
        ("000_Input.py", "R.add(x, x)"),
        ("001_Wrong.py", "R.multiply(x, x)"),
    ];
    assert_eq!(
        files,
        stages.map(|(name, formula)| (name, stage(formula).into_bytes()))
    );
    let inputs = npz::read(&link.inputs.unwrap(), 1 << 20).unwrap();
    assert_eq!(inputs, [("x".to_owned(), floats(&[3., 4.]))]);
    let verdict = link.verdict.unwrap();
    assert_eq!(verdict.first_bad.as_deref(), Some("001_Wrong"));
    assert_eq!(
        (verdict.function.as_deref(), &*verdict.stages[1].outcome),
        (Some("main"), "failed")
    );
    assert_eq!(link.options.seed, 7);
}
