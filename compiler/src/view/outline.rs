//! What stands around the panes.

use serde::{Deserialize, Serialize};

use super::{Places, Settings, Step, StoragePlan, Syntax};
use crate::pipeline::Compilation;
use tirlab_frontend::ParameterOrigin;
use tirlab_source::{Diagnostic, Setting, SourceFile, Span};

/// Everything around the panes: problems, the pass list, and what the menus offer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub language: String,
    pub syntax: Syntax,
    pub problems: Vec<Problem>,
    /// The titles of the programs in the text.
    pub candidates: Vec<String>,
    pub functions: Vec<String>,
    pub entry: String,
    /// The places of the program's operators. A selection inside one means the smallest, and not those in its operands.
    pub operators: Vec<Span>,
    pub targets: Vec<String>,
    /// The listings of generated code that the target has. There are none if the text could not be read.
    pub listings: Vec<CodeTab>,
    /// The values that the text leaves open.
    pub parameters: Vec<Field>,
    /// The symbolic sizes of the inputs, with the value that seeded inputs give each.
    pub sizes: Vec<(String, u32)>,
    pub omits_constants: bool,
    /// Whether the program has GPU threads, as it is written or by its target.
    pub has_threads: bool,
    /// Whether the steps are the stages that TVM dumped, and not tirlab's own.
    pub is_dump: bool,
    pub steps: Vec<Step>,
    /// The names of the passes that the user's changes apply to.
    pub standard_passes: Vec<String>,
    /// Those of the user's settings that mean something for this text.
    pub settings: Settings,
    /// What the graph and the listing show, in words.
    pub graph_stage: String,
    pub listing_stage: String,
    pub storage: StoragePlan,
}

/// A tab that shows generated code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CodeTab {
    /// What the generator calls the listing.
    pub name: String,
    /// What the reader calls it.
    pub label: String,
}

pub(super) fn code_tabs(compilation: &Compilation) -> Vec<CodeTab> {
    let target = compilation.options().target.as_deref();
    let is_arm = target.is_some_and(|target| target.starts_with("aarch64"));
    let tab = |name: String| CodeTab {
        label: match &*name {
            "asm" if is_arm => "Arm".to_owned(),
            "asm" => "x86".to_owned(),
            "wat" => "Wasm".to_owned(),
            _ => name.to_ascii_uppercase(),
        },
        name,
    };
    compilation.listings().into_iter().map(tab).collect()
}

/// A parameter of a kernel factory, or a name that the text leaves undefined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Its key in `Options::definitions`.
    pub name: String,
    /// The value in force.
    pub value: String,
    /// Whether it has none, so that using it is an error.
    pub is_missing: bool,
}

pub(super) fn fields(compilation: &Compilation) -> Vec<Field> {
    let mut fields = Vec::<Field>::new();
    for parameter in compilation.parameters() {
        // One definition serves every function that has a parameter of its name.
        if fields.iter().all(|field| *field.name != *parameter.name) {
            fields.push(Field {
                name: parameter.name.to_string(),
                value: parameter.value.clone(),
                is_missing: parameter.origin == ParameterOrigin::Missing,
            });
        }
    }
    fields
}

/// An error or a warning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// Otherwise it is a warning.
    pub error: bool,
    pub span: Span,
    /// `LINE:COLUMN`, or nothing.
    pub place: String,
    pub message: String,
    pub help: Vec<String>,
}

impl Problem {
    /// For a diagnostic that is not about a program's text.
    pub fn unplaced(diagnostic: &Diagnostic) -> Problem {
        let message = diagnostic.message().to_owned();
        let mut help = diagnostic.help().to_vec();
        help.extend(diagnostic.setting().and_then(control).map(str::to_owned));
        Problem {
            error: diagnostic.is_error(),
            message,
            help,
            ..Problem::default()
        }
    }

    pub(super) fn new(diagnostic: &Diagnostic, source: &SourceFile, places: &Places) -> Problem {
        let place = |span: Span| {
            let position = source.position(span.start);
            format!(
                "{}:{}",
                places.lines_before + position.line,
                position.column
            )
        };
        let mut problem = Problem::unplaced(diagnostic);
        if !diagnostic.span().is_none() {
            (problem.span, problem.place) =
                (places.in_page(diagnostic.span()), place(diagnostic.span()));
        }
        problem.help.splice(
            ..0,
            diagnostic
                .labels()
                .iter()
                .map(|(span, text)| format!("at {}: {text}", place(*span))),
        );
        problem
    }
}

/// Where the page has the control for `setting`, if it has one.
fn control(setting: Setting) -> Option<&'static str> {
    match setting {
        Setting::Define => Some("give values in the fields under the source"),
        Setting::Entry => Some("choose a Function in the toolbar"),
        Setting::Inputs => Some("the inputs and their sizes are chosen under Results"),
        Setting::Passes => Some("Reset passes brings back the standard list"),
        Setting::RandomConstants => {
            Some("or tick “Random values for omitted constants” under Results")
        }
        Setting::MaxMemory => None,
    }
}

/// A name that the editor can complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub name: String,
    pub help: String,
}

/// The `T.`, `R.` and `I.` names that the parser knows.
pub fn completions() -> Vec<Completion> {
    tirlab_frontend::script::names()
        .into_iter()
        .map(|(name, help)| Completion {
            name,
            help: help.to_owned(),
        })
        .collect()
}
