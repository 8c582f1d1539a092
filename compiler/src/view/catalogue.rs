//! The catalogue of passes: what each does, how it is asked for, and the example that shows it at work.

use serde::{Deserialize, Serialize};
use tirlab_passes::{Fidelity, Pass, tvm};

use crate::pipeline::{self, Options};

/// One pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogueEntry {
    /// Qualified, if the pass is one of TVM's.
    pub name: String,
    /// Two sentences: what it does, and what it looks for.
    pub description: String,
    /// `as in TVM`, `close to TVM` or `tirlab's own`.
    pub label: String,
    /// For a pass that is close to TVM's, how it differs.
    pub difference: Option<String>,
    /// Its parameters, in order.
    pub parameters: Vec<PassParameter>,
    /// Its file test in `tests/filetests/passes`, for [`PassExample::read`].
    pub example_file: String,
}

/// One parameter of a pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassParameter {
    /// Its keyword, as in TVM.
    pub name: String,
    /// Such as `an integer`.
    pub takes: String,
    /// As Python writes it. `None` if the argument must be given.
    pub default: Option<String>,
}

/// A small program, and the options that apply one pass to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassExample {
    /// The program.
    pub text: String,
    /// The pass, after those that prepare the program for it.
    pub options: Options,
}

/// tirlab's pipeline in order, and then TVM's passes.
pub fn catalogue() -> Vec<CatalogueEntry> {
    let own = pipeline::standard_passes();
    let passes = own.iter().chain(tvm::passes());
    passes.map(CatalogueEntry::of).collect()
}

/// TVM's default pipeline for a CPU, as a pass list.
pub fn tvm_pipeline() -> Vec<String> {
    tvm::default_pipeline().map(str::to_owned).collect()
}

impl CatalogueEntry {
    fn of(pass: &Pass) -> CatalogueEntry {
        let parameters = pass.parameters().iter().map(|parameter| PassParameter {
            name: parameter.name.to_owned(),
            takes: parameter.kind.described().to_owned(),
            default: parameter.default.map(str::to_owned),
        });
        let difference = match pass.fidelity() {
            Fidelity::CloseToTvm(difference) => Some(difference.to_owned()),
            _ => None,
        };
        CatalogueEntry {
            name: pass.name().to_owned(),
            description: format!("{}. It looks for {}.", pass.summary(), pass.looks_for()),
            label: pass.fidelity().label().to_owned(),
            difference,
            parameters: parameters.collect(),
            example_file: pass.example_file(),
        }
    }

    /// Whether each word of `query` occurs in its name, its description or its label, in any case.
    pub fn matches(&self, query: &str) -> bool {
        let text = format!("{} {} {}", self.name, self.description, self.label).to_lowercase();
        let query = query.to_lowercase();
        query.split_whitespace().all(|word| text.contains(word))
    }

    /// The entry of a pass list that asks for this pass. `values` has a Python literal for each parameter, or an empty
    /// string for its default.
    pub fn call(&self, values: &[String]) -> String {
        let mut arguments = Vec::new();
        for (parameter, value) in self.parameters.iter().zip(values) {
            if !value.trim().is_empty() {
                arguments.push(format!("{}={}", parameter.name, value.trim()));
            }
        }
        if arguments.is_empty() {
            return self.name.clone();
        }
        format!("{}({})", self.name, arguments.join(", "))
    }
}

impl PassExample {
    /// Turns the header of a file test into options. Its prose stays in the text.
    pub fn read(file: &str) -> PassExample {
        let mut options = Options::default();
        let (mut text, mut is_header) = (String::new(), true);
        for line in file.split_inclusive('\n') {
            let comment = line.strip_prefix("# ").or(line.strip_prefix("// "));
            is_header &= comment.is_some();
            match comment.and_then(header_line) {
                Some((key, value)) if is_header => follow(&mut options, key, value),
                _ => text += line,
            }
        }
        PassExample { text, options }
    }
}

/// A key is one word in lower case, and any other comment is prose.
fn header_line(comment: &str) -> Option<(&str, &str)> {
    let (key, value) = comment.split_once(": ")?;
    let is_key = key.chars().all(|letter| letter.is_ascii_lowercase());
    is_key.then_some((key, value.trim()))
}

/// The other keys only say what the test checks.
fn follow(options: &mut Options, key: &str, value: &str) {
    let words = value.split_whitespace();
    match key {
        "pass" => options.passes.get_or_insert_default().push(value.into()),
        "passes" => {
            let passes = options.passes.get_or_insert_default();
            passes.extend(words.map(str::to_owned));
        }
        "target" => options.target = Some(value.into()),
        "entry" => options.entry = Some(value.into()),
        "dims" => options.dims.extend(words.filter_map(|word| {
            let (name, size) = word.split_once('=')?;
            Some((name.to_owned(), size.parse::<i64>().ok()?))
        })),
        _ => {}
    }
}
