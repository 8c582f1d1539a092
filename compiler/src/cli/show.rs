use clap::{Args, ValueEnum};

use super::failure::{Locate, Outcome};
use super::files;
use super::program::{self, ProgramArguments};
use crate::pipeline::Compilation;
use crate::target::target_for_listing;

use crate::ir::print::{self, Filter, PrintOptions};
use crate::source::Result;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum View {
    /// The parse tree
    Tree,
    /// The typed graph
    Graph,
    /// The kernels after every pass
    Tir,
    /// The low-level IR, from which all code is generated
    Lir,
    /// Cranelift's IR
    Clif,
    /// x86 or Arm assembly, as the target has it
    Asm,
    /// The Wasm module as text
    Wat,
    /// A WebGPU shader with every kernel
    Wgsl,
    /// CUDA source with every kernel
    Cuda,
}

impl View {
    /// Its name, if it is a GPU's code.
    fn gpu_listing(self) -> Option<&'static str> {
        match self {
            View::Wgsl => Some("wgsl"),
            View::Cuda => Some("cuda"),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    /// For Graphviz
    Dot,
    Svg,
}

#[derive(Args)]
pub(super) struct Arguments {
    /// The view to print
    #[arg(long, value_enum)]
    stage: View,
    /// How to draw the graph
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show the graph or TIR as this pass leaves it
    #[arg(long, value_name = "PASS")]
    after: Option<String>,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn show(arguments: &Arguments) -> Outcome {
    if arguments.format != Format::Text && arguments.stage != View::Graph {
        clap::Error::raw(
            clap::error::ErrorKind::ArgumentConflict,
            "--format dot and svg need --stage graph\n",
        )
        .exit();
    }
    if arguments.after.is_some() && ![View::Graph, View::Tir].contains(&arguments.stage) {
        eprintln!("warning: --after has no effect, except with --stage graph or tir");
    }
    let program = &arguments.program;
    let mut opened = program.open()?;
    if opened.options.target.is_none() {
        opened.options.target = arguments.stage.gpu_listing().and_then(target_for_listing);
    }
    let mut compilation = opened.check(&program.common.compiler(), arguments.stage == View::Tree);
    match (arguments.stage, &arguments.after) {
        // A tree is most useful when what follows it went wrong.
        (View::Tree, _) if !compilation.tree().is_empty() => {
            return files::print(&crate::drawing::tree_text(compilation.tree()));
        }
        (View::Tree, _) | (View::Graph, None) => {}
        (View::Graph | View::Tir, Some(pass))
            if compilation.stages().iter().any(|stage| stage.name == *pass) => {}
        (View::Graph | View::Tir, Some(pass)) => compilation.run_through(pass),
        _ => compilation.finish(),
    }
    let compilation = program::reported(compilation)?;
    files::print(&text(&compilation, arguments).within(compilation.source())?)
}

fn text(compilation: &Compilation, arguments: &Arguments) -> Result<String> {
    let module = match &arguments.after {
        Some(pass) => &compilation.stage(pass)?.module,
        None => compilation.result()?,
    };
    let entry = compilation.entry_name();
    let script = |filter: Filter| {
        Ok(print::script(
            module,
            &PrintOptions {
                filter,
                ..PrintOptions::default()
            },
        )
        .text)
    };
    let listing = |name| {
        Ok(compilation
            .listing(name)?
            .into_iter()
            .map(|line| line.text + "\n")
            .collect())
    };
    match (arguments.stage, arguments.format) {
        (View::Graph, Format::Dot) => crate::drawing::graph_dot(module, entry),
        (View::Graph, Format::Svg) => crate::drawing::graph_svg(module, entry),
        (View::Graph, Format::Text) if module.graph_functions().next().is_some() => {
            script(Filter::Graph)
        }
        (View::Graph | View::Tree, _) => script(Filter::All),
        (View::Tir, _) => script(Filter::Tir),
        (View::Lir, _) => listing("lir"),
        (View::Clif, _) => listing("clif"),
        (View::Asm, _) => listing("asm"),
        (View::Wat, _) => listing("wat"),
        (View::Wgsl, _) => listing("wgsl"),
        (View::Cuda, _) => listing("cuda"),
    }
}
