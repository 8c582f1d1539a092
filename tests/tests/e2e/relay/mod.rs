//! Relay text: its grammar, its types, its operators and its meta table.

mod metadata;
mod operators;
mod running;
mod syntax;
mod types;

use tirlab::ir::print::{PrintOptions, script};
use tirlab_tests::{check, expect};

/// The program as Relay text, after inference.
#[track_caller]
fn typed(program: &str) -> String {
    let compilation = check(program);
    expect(&compilation, compilation.checked());
    script(
        &expect(&compilation, compilation.stage("InferType")).module,
        &PrintOptions::default(),
    )
    .text
}

#[track_caller]
fn assert_returns(program: &str, ty: &str) {
    let text = typed(program);
    let main = text
        .lines()
        .find(|line| line.starts_with("def @main"))
        .expect("there is a main");
    assert!(
        main.ends_with(&format!("-> {ty} {{")),
        "`main` does not return {ty}:\n{text}"
    );
}
