//! Compiles a network for the Quartz accelerator, and writes `network.c` and `network.h`.
//!
//! `cargo run --example accelerator [FILE]`. `docs/backends.md` walks through it.

mod quartz;

use tirlab::pipeline::{Compiler, Format, Input, Options};
use tirlab::target::Registry;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let program = match std::env::args_os().nth(1) {
        Some(path) => std::fs::read(path)?,
        None => include_bytes!("network.py").to_vec(),
    };
    let mut registry = Registry::default();
    registry.register(quartz::Quartz)?;
    let mut options = Options::default();
    options.target = Some("quartz -max_window=3".to_owned());

    let compilation = Compiler::new()
        .with_registry(registry)
        .compile(Input::new("network", program), &options);
    for found in compilation.diagnostics().iter() {
        eprintln!("{}", compilation.source().render(found, false));
    }
    for remark in &compilation.stage("FuseOpsByPattern")?.remarks {
        println!(
            "line {}: {}",
            compilation.source().position(remark.span.start).line,
            remark.text
        );
    }
    for file in compilation.build("network", Format::C)? {
        std::fs::write(format!("network.{}", file.extension), &file.contents)?;
        println!("wrote network.{}", file.extension);
    }
    Ok(())
}
