//! Backends that plug in.

mod accelerator;
mod declared;
mod generator;
mod partitioning;
mod planted_faults;
mod registry;

use tirlab::pipeline::{Compilation, Compiler, Input, Options};
use tirlab::target::{Backend, Registry};

fn compile_for(backend: impl Backend + 'static, target: &str, program: &str) -> Compilation {
    let mut registry = Registry::default();
    registry.register(backend).unwrap();
    let mut options = Options::default();
    options.target = Some(target.to_owned());
    Compiler::new()
        .with_registry(registry)
        .compile(Input::new("test.py", program), &options)
}

fn remarks(compilation: &Compilation) -> String {
    let remarks = &compilation.stage("FuseOpsByPattern").unwrap().remarks;
    remarks
        .iter()
        .map(|remark| remark.text.as_str())
        .collect::<Vec<_>>()
        .join("\n")
}
