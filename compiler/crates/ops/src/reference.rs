//! The operator reference, written from the definitions.

use super::definition::{Meaning, OpDef, Parameter, ParameterKind, all};
use tirlab_ir::join;

/// A Markdown section for each family of Relax operators, with a row for each operator.
pub fn reference() -> String {
    let ops: Vec<_> = all().collect();
    let section = |family: &[&OpDef]| {
        let rows: String = family.iter().map(|op| row(op)).collect();
        format!(
            "\n## {}\n\n| Operator | Gives |\n|---|---|\n{rows}",
            family[0].family
        )
    };
    ops.chunk_by(|a, b| a.family == b.family)
        .map(section)
        .collect()
}

fn row(op: &OpDef) -> String {
    let is_exception =
        matches!(op.meaning, Meaning::Typed(_)) && !op.family.ends_with("do not run");
    let note = if is_exception {
        " It is typed, but does not run."
    } else {
        ""
    };
    format!(
        "| `R.{}({})` | {}{note} |\n",
        op.name,
        join(op.params.iter().map(parameter)),
        op.doc
    )
}

fn parameter(param: &Parameter) -> String {
    match &param.default {
        _ if param.kind == ParameterKind::Rest => format!("*{}", param.name),
        Some(default) => format!("{}={default}", param.name),
        None => param.name.to_owned(),
    }
}
