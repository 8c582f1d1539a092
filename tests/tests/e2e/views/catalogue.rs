//! The catalogue of passes, and what is done with its entries.

use tirlab::pipeline::{Compiler, Options};
use tirlab::view::{
    Focus, Outline, PassExample, Settings, StepState, Subject, catalogue, tvm_pipeline,
};
use tirlab_tests::{ENGINES, assert_close, check, compile_with, expect, repository};

use super::example;

fn outline(text: &str, settings: &Settings) -> Outline {
    let mut subject = Subject::of_text(text, &Compiler::new(), settings);
    subject.panes(&Focus::default(), false).outline
}

#[test]
fn each_example_opens_on_a_program_that_its_pass_changes() {
    for entry in catalogue() {
        let folder = repository().join("tests/filetests/passes");
        let file = std::fs::read_to_string(folder.join(&entry.example_file)).unwrap();
        let example = PassExample::read(&file);
        assert!(!example.text.contains("# pass"), "{}", example.text);
        let compilation = compile_with(&example.text, &example.options);
        let stages = compilation.stages().iter();
        let mut changes = stages.filter(|stage| stage.changed);
        assert!(
            changes.any(|stage| stage.name.split('(').next() == Some(entry.name.as_str())),
            "{}",
            entry.name
        );
    }
}

#[test]
fn a_pass_is_found_inserted_with_arguments_and_removed() {
    let mut found = catalogue();
    found.retain(|entry| entry.matches("RELAX fuseops primitive group"));
    let entry = found[0].call(&["0".to_owned()]);
    assert_eq!(entry, "relax.transform.FuseOps(fuse_opt_level=0)");

    let text = example("dense_layer.py");
    let mut settings = Settings::default();
    let standard = outline(&text, &settings).standard_passes;
    let changes = &mut settings.pass_changes;
    changes.insert(&standard, Some("LegalizeOps"), &entry);
    changes.insert(&standard, Some(&entry), "FoldConstant");
    let steps = outline(&text, &settings).steps;
    let place = steps.iter().position(|step| step.name == entry).unwrap();
    assert_eq!(steps[place - 1].name, "LegalizeOps");
    assert_eq!(steps[place + 1].name, "FoldConstant");
    assert_ne!(steps[place].state, StepState::NotReached);

    settings.pass_changes.remove(&entry);
    settings.pass_changes.remove("FoldConstant 2");
    assert!(settings.pass_changes.is_empty());
}

#[test]
fn tvms_pipeline_ends_in_a_program_that_runs() {
    let mut options = Options::default();
    options.passes = Some(tvm_pipeline());
    for name in ["fusion.py", "symbolic_shapes.py", "meta_table.relay"] {
        let (before, after) = (check(example(name)), compile_with(example(name), &options));
        let inputs = expect(&before, before.seeded_inputs());
        let expected = before.load(ENGINES[0]).and_then(|code| code.run(&inputs));
        let expected = expect(&before, expected);
        for engine in ENGINES {
            let results = after.load(engine).and_then(|code| code.run(&inputs));
            assert_close(&expect(&after, results), &expected, name);
        }
    }
}
