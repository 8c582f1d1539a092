//! Settings follow the text: what no longer means anything has no effect.

use tirlab::pipeline::{Compiler, Options};
use tirlab::target::Registry;
use tirlab::view::{Focus, Outline, Pipeline, Settings, StepState, Subject, Tab};

use super::{at, example};

fn open(text: &str, settings: &Settings) -> Subject {
    Subject::of_text(text, &Compiler::new(), settings)
}

fn outline(text: &str, settings: &Settings) -> Outline {
    open(text, settings).panes(&Focus::default(), false).outline
}

fn without(pass: &str) -> Settings {
    let mut settings = Settings::default();
    settings.pass_changes.switch(pass);
    settings
}

fn state(outline: &Outline, key: &str) -> Option<StepState> {
    let step = outline.steps.iter().find(|step| step.key == key);
    step.map(|step| step.state)
}

#[test]
fn choices_that_were_made_for_another_text_are_ignored() {
    let mut options = Options::default();
    options.program = 1;
    options.entry = Some("other".to_owned());
    options.target = Some("pebble".to_owned());
    options.dims.insert("n".to_owned(), 5);
    options.definitions.insert("m".to_owned(), "5".to_owned());
    let outline = outline(&example("dense_layer.py"), &options.into());
    assert_eq!(outline.problems, []);
    assert_eq!(outline.settings, Settings::default());
}

#[test]
fn a_module_with_several_functions_and_no_main_starts_with_its_first() {
    let function = |name| {
        format!(
            "    @R.function\n    def {name}(x: R.Tensor((2,), \"float32\")):\n        return R.exp(x)\n"
        )
    };
    let text = format!(
        "@I.ir_module\nclass Module:\n{}{}",
        function("a"),
        function("b")
    );
    assert_eq!(outline(&text, &Settings::default()).entry, "a");
}

#[test]
fn a_pass_stays_off_when_a_backend_comes_and_goes() {
    let mut settings = without("FuseOps");
    let with_backend = outline(&example("backend.py"), &settings);
    assert_eq!(state(&with_backend, "FuseOps"), Some(StepState::Off));
    assert_eq!(
        state(&with_backend, "FuseOpsByPattern"),
        Some(StepState::Changed)
    );

    let standard = &with_backend.standard_passes;
    settings
        .pass_changes
        .shift(standard, "FuseOpsByPattern", false);
    let plain = outline(&example("dense_layer.py"), &settings);
    assert_eq!(plain.problems, []);
    assert_eq!(state(&plain, "FuseOps"), Some(StepState::Off));
    assert_eq!(state(&plain, "FuseOpsByPattern"), None);
}

#[test]
fn a_pass_that_is_off_keeps_its_place_and_shows_the_stage_before_it() {
    let text = example("dense_layer.py");
    let shown = open(&text, &without("LegalizeOps")).panes(&at("LegalizeOps"), false);
    let slots = shown.outline.steps.into_iter().filter_map(|step| step.slot);
    let count = shown.outline.standard_passes.len();
    assert_eq!(slots.count(), count);
    assert!(shown.listing.unwrap().text.contains("R.matmul"));
}

#[test]
fn moving_a_pass_there_and_back_leaves_no_change() {
    let standard = outline(&example("dense_layer.py"), &Settings::default()).standard_passes;
    let mut changes = Settings::default().pass_changes;
    for later in [true, true, false] {
        changes.shift(&standard, "FuseOps", later);
    }
    let place = standard.iter().position(|name| name == "FuseOps").unwrap();
    assert_eq!(changes.apply(&standard)[place + 1].name, "FuseOps");
    changes.shift(&standard, "FuseOps", false);
    assert!(changes.is_empty());
}

#[test]
fn the_pass_list_of_a_link_runs_just_as_it_is_listed() {
    let listed = [
        "InferType",
        "LegalizeOps",
        "DeadCodeElimination",
        "FuseOps",
        "DeadCodeElimination",
        "CanonicalizeBindings",
    ];
    let mut options = Options::default();
    options.passes = Some(listed.map(str::to_owned).to_vec());
    let text = example("dense_layer.py");
    let as_changes = outline(&text, &options.clone().into()).settings;
    assert_eq!(as_changes.options.passes, None);
    assert_eq!(open(&text, &as_changes).options(), &options);
}

#[test]
fn the_code_tabs_follow_the_target_even_where_no_generator_is_linked() {
    let text = example("dense_layer.py");
    let compiler = Compiler::of_registry(Registry::without_generators());
    for (target, assembly) in [("wasm", "x86"), ("aarch64", "Arm")] {
        let mut settings = Settings::default();
        settings.options.target = Some(target.to_owned());
        let mut subject = Subject::of_text(&text, &compiler, &settings);
        let tabs = subject.explorer(None).outline().listings;
        assert_eq!(tabs, outline(&text, &settings).listings);
        let labels: Vec<_> = tabs.iter().map(|tab| &*tab.label).collect();
        assert_eq!(labels, ["LIR", "CLIF", assembly, "Wasm"]);
    }
}

#[test]
fn the_tabs_of_version_1_name_their_listings() {
    for (stored, name) in [("clif", "clif"), ("x86", "asm"), ("wasm", "wat")] {
        let focus: Focus = serde_json::from_str(&format!(r#"{{"tab":"{stored}"}}"#)).unwrap();
        assert_eq!(focus.tab, Tab::Generated(name.to_owned()));
    }
}

#[test]
fn a_factory_has_a_field_for_each_parameter() {
    let text = r#"
def make(n: int, dtype: str):
    @T.prim_func
    def main(A: T.Buffer((n,), dtype)):
        for i in range(n):
            A[i] = A[i] + A[i]
    return main
"#;
    let mut settings = Settings::default();
    let definitions = &mut settings.options.definitions;
    definitions.insert("n".to_owned(), "6".to_owned());
    definitions.insert("of_another_text".to_owned(), "1".to_owned());
    let outline = outline(text, &settings);
    let fields = outline.parameters.iter();
    let fields: Vec<_> = fields.map(|field| (&*field.name, &*field.value)).collect();
    assert_eq!(fields, [("n", "6"), ("dtype", "float32")]);
    assert!(outline.problems.iter().all(|problem| !problem.error));
}

#[test]
fn a_link_gives_back_the_pipeline_that_was_chosen() {
    let text = example("dense_layer.py");
    for pipeline in [Pipeline::Tirlab, Pipeline::Tvm, Pipeline::Empty] {
        let chosen = Settings {
            pipeline,
            ..Settings::default()
        };
        let shared = open(&text, &chosen).options().clone();
        let outline = outline(&text, &shared.into());
        assert_eq!((outline.settings, outline.problems), (chosen, vec![]));
    }
}
