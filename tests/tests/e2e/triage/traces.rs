//! Folders that tirlab's recorder writes. TVM 0.27 printed the fixture's stages: a sound program that adds
//! `arange(64)`, and one that multiplies by it until a pass reverses it.

use tirlab::exchange::link::SharedFile;
use tirlab::ir::Tensor;
use tirlab::pipeline::{Compiler, Options};
use tirlab::triage::{BUILT_MODULE, Checker, Conclusion, Dump, Opened};
use tirlab_tests::{floats, repository};

use super::outcomes;
use crate::sandbox::Sandbox;

fn folder() -> String {
    let path = repository().join("tests/fixtures/trace_v1");
    path.display().to_string()
}

#[test]
fn a_trace_of_version_1_opens_with_its_programs_and_its_constants() {
    let sandbox = Sandbox::new();
    let link = sandbox.tirlab(&["share", &folder()]).exits_with(0).stdout;
    for trace in [&folder(), link.trim()] {
        let report = sandbox
            .tirlab(&["bisect", trace, "--json"])
            .exits_with(1)
            .json();
        assert_eq!(
            outcomes(&report),
            ["reference", "passed", "reference", "failed"]
        );
        let text = sandbox.tirlab(&["bisect", trace]).stdout;
        assert!(text.contains("|         gv: R.Tensor((64,)"), "{text}");
        sandbox.tirlab(&["run", trace]).exits_with(0);
    }
    // Only the values of its constant are wrong.
    let bare = sandbox.tirlab(&["share", &folder(), "--without-weights"]);
    sandbox
        .tirlab(&["bisect", bare.exits_with(0).stdout.trim()])
        .exits_with(0);
}

#[test]
fn a_trace_of_a_later_version_is_refused() {
    let error = Dump::from_stages([("input", "# tirlab trace v2: input\n")]).unwrap_err();
    assert!(error.message().contains("version 2"), "{error}");
}

#[test]
fn the_built_module_is_compared_after_the_last_stage() {
    let path = std::path::PathBuf::from(folder());
    let constants = std::fs::read_dir(path.join("constants")).unwrap();
    let paths = constants.map(|entry| entry.unwrap().path());
    let paths = paths.chain(["000_input.py", "001_LegalizeOps.py"].map(|name| path.join(name)));
    let files = paths.map(|path| SharedFile {
        name: path.display().to_string(),
        bytes: std::fs::read(path).unwrap(),
    });
    let dump = Opened::of_files("trace", files.collect())
        .unwrap()
        .dump()
        .unwrap();
    let check = |step: f32| {
        let built = |program: usize, entry: &str, inputs: &[Tensor]| {
            assert_eq!((program, entry), (0, "main"));
            let values = inputs[0].to_f64s().into_iter().zip(0u8..);
            let sums: Vec<f32> = values
                .map(|(x, n)| x as f32 + step * f32::from(n))
                .collect();
            Some(Ok(vec![floats(&sums)]))
        };
        let compiler = Compiler::new();
        let checker = Checker::new(&compiler).with_built_module(&built);
        checker.check_dump(&dump, &Options::default()).unwrap()
    };
    let sound = check(1.0);
    assert_eq!((sound.compared(), sound.conclusion), (2, Conclusion::Agree));
    assert_eq!(check(2.0).first_bad().unwrap().0, BUILT_MODULE);
}
