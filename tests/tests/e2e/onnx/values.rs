//! Every operator against the values that `tests/onnx/record.py` recorded from ONNX's own evaluators.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;
use tirlab::exchange::npz;
use tirlab::frontend::onnx_operators;
use tirlab::ir::print::{PrintOptions, script};
use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::{Compilation, Compiler, Engine, Input, Options};
use tirlab_tests::{assert_close, check, compile, expect, repository};

struct Case {
    number: usize,
    operator: String,
    /// `plain`, `special` for one with NaN and infinities, or `float16`.
    variant: String,
    model: Vec<u8>,
    inputs: Vec<Tensor>,
    results: Vec<Tensor>,
}

fn take(data: &mut &[u8], count: usize) -> Vec<u8> {
    data.split_off(..count).unwrap().to_vec()
}

fn take_tensors(data: &mut &[u8], types: &Value) -> Vec<Tensor> {
    let types: Vec<(String, Vec<usize>)> = serde_json::from_value(types.clone()).unwrap();
    let tensor = |(dtype, shape): (String, Vec<usize>)| {
        let dtype = DType::parse(&dtype).unwrap();
        let bytes = take(data, shape.iter().product::<usize>() * dtype.bytes());
        Tensor::new(dtype, shape, bytes).unwrap()
    };
    types.into_iter().map(tensor).collect()
}

fn cases() -> Vec<Case> {
    let file = std::fs::read(repository().join("tests/fixtures/onnx_values.npz")).unwrap();
    let arrays = npz::read(&file, u64::MAX).unwrap();
    let member = |name: &str| {
        arrays
            .iter()
            .find(|(key, _)| key == name)
            .unwrap()
            .1
            .bytes()
    };
    let index: Vec<Value> = serde_json::from_slice(member("index")).unwrap();
    let data = &mut member("data");
    let case = |(number, entry): (usize, &Value)| Case {
        number,
        operator: entry["operator"].as_str().unwrap().to_owned(),
        variant: entry["variant"].as_str().unwrap().to_owned(),
        model: take(data, entry["model"].as_u64().unwrap() as usize),
        inputs: take_tensors(data, &entry["inputs"]),
        results: take_tensors(data, &entry["results"]),
    };
    index.iter().enumerate().map(case).collect()
}

impl Case {
    fn assert_results(&self, compilation: &Compilation, engine: Engine) {
        let context = format!("{engine:?} on\n{}", compilation.source().text());
        let results = compilation
            .load(engine)
            .and_then(|code| code.run(&self.inputs));
        let results = expect(compilation, results);
        assert_close(&results, &self.results, &context);
        for (found, wanted) in results.iter().zip(&self.results) {
            if wanted.dtype() == DType::F16 {
                assert_rounded_once(found, wanted, &context);
            }
        }
    }
}

/// Two float32 results that are close may round to neighbouring float16 values, and no further apart.
fn assert_rounded_once(found: &Tensor, wanted: &Tensor, context: &str) {
    const UNIT_IN_LAST_PLACE: f64 = 1.0 / 1024.0;
    for (found, wanted) in found.to_f64s().into_iter().zip(wanted.to_f64s()) {
        let is_close = (found - wanted).abs() <= UNIT_IN_LAST_PLACE * wanted.abs() + 1e-5;
        assert!(
            is_close || !wanted.is_finite(),
            "{found} is not {wanted}, for {context}"
        );
    }
}

/// Runs `test` on every case of one variant, and names all that fail.
fn for_each_case(variant: &str, test: impl Fn(&Case)) {
    let fails = |case: &&Case| catch_unwind(AssertUnwindSafe(|| test(case))).is_err();
    let cases = cases();
    let failed = cases
        .iter()
        .filter(|case| case.variant == variant)
        .filter(fails);
    let failed: Vec<_> = failed
        .map(|case| format!("{} #{}", case.operator, case.number))
        .collect();
    assert!(failed.is_empty(), "{failed:?} failed");
}

fn assert_on_every_engine(case: &Case) {
    let compilation = compile(&case.model);
    case.assert_results(&compilation, Engine::Interp);
    case.assert_results(&compilation, Engine::Native);
    // Tiles that are cut for the host's long vectors would make very long Wasm.
    let input = Input::new("model.onnx", &case.model[..]);
    let compilation = Compiler::new()
        .for_wasm()
        .compile(input, &Options::default());
    case.assert_results(&compilation, Engine::Wasm);
}

#[test]
fn on_ordinary_numbers() {
    for_each_case("plain", assert_on_every_engine);
}

#[test]
fn on_nan_and_infinities() {
    for_each_case("special", assert_on_every_engine);
}

#[test]
fn on_float16() {
    for_each_case("float16", assert_on_every_engine);
}

#[test]
fn an_imported_model_means_the_same_when_printed_and_read_back() {
    let options = PrintOptions {
        constants: true,
        ..PrintOptions::default()
    };
    for_each_case("special", |case| {
        let printed = script(&check(&case.model).stages()[0].module, &options);
        case.assert_results(&check(printed.text), Engine::Interp);
    });
}

#[test]
fn every_importer_has_recorded_values_a_schema_and_a_line_in_the_manual() {
    let importers: BTreeSet<String> = onnx_operators().map(str::to_owned).collect();
    // These give what later nodes take, so no case ends in them.
    let inner = ["Optional", "SequenceEmpty"].map(str::to_owned);
    let recorded = cases().into_iter().map(|case| case.operator).chain(inner);
    let recorded: BTreeSet<_> = recorded
        .filter(|name| !name.starts_with("local."))
        .collect();
    assert_eq!(recorded, importers);

    let read = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
    let schemas = read("compiler/crates/frontend/src/onnx/schema.txt");
    let described = schemas
        .lines()
        .filter_map(|line| Some(line.split_once(' ')?.0.to_owned()));
    assert_eq!(described.collect::<BTreeSet<_>>(), importers);

    let page = read("docs/onnx.md");
    let section = page
        .split("\n## ")
        .find(|section| section.starts_with("Operators"))
        .unwrap();
    let mut listed = BTreeSet::new();
    for row in section
        .lines()
        .filter(|line| line.starts_with("| "))
        .skip(1)
    {
        let (family, names) = row.trim_matches(['|', ' ']).split_once(" | ").unwrap();
        let domain = if family.contains("com.microsoft") {
            "com.microsoft."
        } else {
            ""
        };
        listed.extend(names.split(", ").map(|name| format!("{domain}{name}")));
    }
    assert_eq!(listed, importers);
}

/// The operators that take floats, and have no case with an input that passes `test`.
fn operators_without(test: impl Fn(&Tensor) -> bool) -> Vec<String> {
    let (mut on_floats, mut tested) = (BTreeSet::new(), BTreeSet::new());
    for case in cases() {
        if case.inputs.iter().any(&test) {
            tested.insert(case.operator.clone());
        }
        if case
            .inputs
            .first()
            .is_some_and(|data| data.dtype().is_float())
        {
            on_floats.insert(case.operator);
        }
    }
    on_floats.difference(&tested).cloned().collect()
}

#[test]
fn every_operator_on_floats_has_a_case_in_float16_and_one_that_is_not_finite() {
    let dynamic = [
        "DynamicQuantizeLinear",
        "com.microsoft.DynamicQuantizeLSTM",
        "com.microsoft.DynamicQuantizeMatMul",
    ];
    let mut only_float32 = [&dynamic[..], &["NonMaxSuppression"]].concat();
    only_float32.sort();
    let is_half = |input: &Tensor| input.dtype() == DType::F16;
    assert_eq!(operators_without(is_half), only_float32);

    // A probability, a bound or a range to quantize to has no meaning unless it is finite.
    let mut only_finite = [&dynamic[..], &["Bernoulli", "Range"]].concat();
    only_finite.sort();
    let is_special = |input: &Tensor| input.to_f64s().iter().any(|value| !value.is_finite());
    assert_eq!(operators_without(is_special), only_finite);
}
