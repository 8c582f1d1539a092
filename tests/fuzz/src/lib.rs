//! What the targets require of any input: no panic, no report of a fault in tirlab, and errors that can be shown.

use tirlab::ir::print::{self, PrintOptions};
use tirlab::pipeline::{Compilation, Compiler, Input, Options};
use tirlab::source::DiagnosticKind;

fn check(name: &str, bytes: &[u8]) -> Compilation {
    let compilation =
        Compiler::new().check(Input::new(name, bytes).with_tree(), &Options::default());
    for diagnostic in compilation.diagnostics().iter() {
        let shown = compilation.source().render(diagnostic, false);
        assert_ne!(diagnostic.kind(), DiagnosticKind::Bug, "{shown}");
    }
    compilation
}

/// Reads, types and verifies a program. If it is accepted, prints it and reads that too.
pub fn exercise(name: &str, bytes: &[u8]) {
    if let Ok(module) = check(name, bytes).checked() {
        check(
            "printed",
            print::script(module, &PrintOptions::default())
                .text
                .as_bytes(),
        );
    }
}
