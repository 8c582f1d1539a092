//! The arguments that every command shares, and opening the program that they name.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::failure::{self, Failure, Locate, Outcome};
use super::files;
use crate::exchange::npz;
use crate::ir::Tensor;
use crate::pipeline::{Compilation, Compiler, Engine, Options};
use crate::source::{Diagnostic, limits};
use crate::triage::Opened;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum EngineName {
    /// The target's own code, in this process
    #[default]
    Native,
    /// The module that the browser runs, translated to machine code with memory checks
    Wasm,
    /// The reference interpreter
    Interp,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
pub(super) struct Common {
    /// What runs the program
    #[arg(long, value_enum, default_value_t)]
    pub(super) engine: EngineName,
    /// A backend and its attributes, such as "x86-64"; `tirlab targets` lists them
    #[arg(long, value_name = "\"NAME -attr=value\"")]
    target: Option<String>,
    /// The function to run [default: main, else the only public function]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// Which program to take from a text that holds several, counted from 1
    #[arg(long, value_name = "N")]
    program: Option<NonZeroUsize>,
    /// Threads for compiling and running [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// A symbolic size of generated inputs [default: 8]. `bench` and `build` compile for that size alone
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = parse_dim, value_delimiter = ',')]
    dims: Vec<(String, i64)>,
    /// A value for a parameter of a kernel factory, or for a name that the text leaves undefined
    #[arg(long = "define", value_name = "NAME=VALUE", value_parser = parse_definition)]
    definitions: Vec<(String, String)>,
    /// The seed of generated inputs and constants [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// The memory that the program may hold, in bytes or with K, M or G [default: 8G]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    max_memory: Option<u64>,
    /// Compile every kernel as it is written
    #[arg(long)]
    no_auto_schedule: bool,
    /// Fill constants whose metadata was omitted with seeded values
    #[arg(long)]
    random_constants: bool,
    /// The passes to run, in order, in place of the standard list
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Option<Vec<String>>,
    /// Whether the code is for other machines too, which seldom have AVX-512.
    #[arg(skip)]
    pub(super) is_portable: bool,
}

fn parse_definition(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) => Ok((name.trim().to_owned(), value.trim().to_owned())),
        None => Err("expected a name and a value, such as dtype=float16".to_owned()),
    }
}

fn parse_dim(text: &str) -> Result<(String, i64), String> {
    let parsed = text
        .split_once('=')
        .and_then(|(name, size)| Some((name.trim().to_owned(), size.trim().parse().ok()?)));
    parsed
        .filter(|(_, size)| *size >= 0)
        .ok_or_else(|| "expected a name and a size, such as n=8".to_owned())
}

fn parse_bytes(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|prefix| *prefix == unit.trim_end_matches('B').trim_end_matches('I'));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => {
            Ok((number * 1024f64.powi(power as i32)) as u64)
        }
        _ => Err("expected a size, such as 512M or 2G".to_owned()),
    }
}

impl Common {
    pub(super) fn threads(&self) -> usize {
        self.threads.map_or_else(
            || std::thread::available_parallelism().map_or(1, usize::from),
            usize::from,
        )
    }

    pub(super) fn compiler(&self) -> Compiler {
        let max_memory = self.max_memory.unwrap_or(limits::DEFAULT_MEMORY_BYTES);
        let compiler = Compiler::new()
            .with_threads(self.threads())
            .with_max_memory(max_memory);
        if self.engine == EngineName::Wasm {
            compiler.for_wasm()
        } else if self.is_portable {
            compiler.for_libraries()
        } else {
            compiler
        }
    }

    pub(super) fn engine(&self) -> Outcome<Engine> {
        match self.engine {
            EngineName::Native => Ok(Engine::Native),
            #[cfg(feature = "wasm-engine")]
            EngineName::Wasm => Ok(Engine::Wasm),
            #[cfg(not(feature = "wasm-engine"))]
            EngineName::Wasm => Err(Diagnostic::unsupported(
                crate::source::Span::NONE,
                "the Wasm engine, in a build without its feature,",
            )
            .into()),
            EngineName::Interp => Ok(Engine::Interp),
        }
    }

    /// Narrows a checked program to the sizes that `--dim` gives.
    pub(super) fn fix_sizes(&self, compilation: &mut Compilation) -> Outcome {
        if compilation.diagnostics().has_errors() {
            return Ok(());
        }
        let fixed = compilation.fix_sizes(&self.dims.iter().cloned().collect());
        fixed.within(compilation.source())
    }

    /// The options of a link, or the defaults, with what the command line says on top.
    pub(super) fn options(&self, mut options: Options) -> Options {
        options.target = self.target.clone().or(options.target);
        options.entry = self.entry.clone().or(options.entry);
        options.program = self
            .program
            .map_or(options.program, |number| number.get() - 1);
        options.seed = self.seed.unwrap_or(options.seed);
        options.passes = self
            .passes
            .as_deref()
            .map(super::opt::pass_list)
            .or(options.passes);
        options.definitions.extend(self.definitions.iter().cloned());
        options.dims.extend(self.dims.iter().cloned());
        options.no_auto_schedule |= self.no_auto_schedule;
        options.random_constants |= self.random_constants;
        options
    }
}

#[derive(Args, Clone)]
pub(super) struct ProgramArguments {
    /// TVMScript, Relay text, ONNX, a script or bug report that holds a program, a folder of dumps, a share link or file, or - for standard input
    #[arg(value_name = "FILE")]
    pub(super) file: PathBuf,
    #[command(flatten)]
    pub(super) common: Common,
}

impl ProgramArguments {
    pub(super) fn open(&self) -> Outcome<Opened> {
        let mut opened = files::open(&self.file)?;
        opened.options = self.common.options(opened.options);
        Ok(opened)
    }

    /// Opens and checks the program.
    pub(super) fn check(&self) -> Outcome<Compilation> {
        reported(self.open()?.check(&self.common.compiler(), false))
    }

    /// Opens the program and runs the whole pipeline, for the sizes that `--dim` gives.
    pub(super) fn compile(&self) -> Outcome<Compilation> {
        let compiler = self.common.compiler().forgetting_stages();
        let mut compilation = self.open()?.check(&compiler, false);
        self.common.fix_sizes(&mut compilation)?;
        reported(finished(compilation))
    }
}

pub(super) fn finished(mut compilation: Compilation) -> Compilation {
    compilation.finish();
    compilation
}

/// Shows the warnings, and fails with the errors if there are any.
pub(super) fn reported(compilation: Compilation) -> Outcome<Compilation> {
    let (errors, warnings): (Vec<_>, Vec<_>) = compilation
        .diagnostics()
        .iter()
        .cloned()
        .partition(Diagnostic::is_error);
    warnings
        .iter()
        .for_each(|warning| failure::show(compilation.source(), warning));
    if !errors.is_empty() {
        return Err(Failure::Errors(compilation.source().clone(), errors));
    }
    compilation.result().within(compilation.source())?;
    Ok(compilation)
}

#[derive(Args)]
pub(super) struct Inputs {
    /// The inputs, by parameter name or by position [default: seeded random values]
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// The `.npz` file in a link.
    #[arg(skip)]
    shared: Option<Vec<u8>>,
}

impl Inputs {
    /// These inputs or, if none are named, those that came in the link.
    pub(super) fn or_those_of(&self, opened: &Opened) -> Inputs {
        Inputs {
            inputs: self.inputs.clone(),
            shared: opened.inputs.clone(),
        }
    }

    /// What the file holds, if one is named.
    pub(super) fn arrays(&self, max_memory: u64) -> Outcome<Option<Vec<(String, Tensor)>>> {
        let Some(path) = &self.inputs else {
            let shared = self.shared.as_ref();
            return Ok(shared
                .map(|bytes| npz::read(bytes, max_memory))
                .transpose()?);
        };
        files::read_arrays(path, max_memory).map(Some)
    }

    /// The entry's inputs, which also settle any rank or element type that a checked program leaves open.
    pub(super) fn bind(&self, compilation: &mut Compilation) -> Outcome<Vec<Tensor>> {
        Inputs::bind_arrays(
            self.arrays(compilation.compiler().max_memory())?,
            compilation,
        )
    }

    /// As [`bind`](Self::bind), for [`arrays`](Self::arrays) that are already read.
    pub(super) fn bind_arrays(
        arrays: Option<Vec<(String, Tensor)>>,
        compilation: &mut Compilation,
    ) -> Outcome<Vec<Tensor>> {
        let inputs = match arrays {
            Some(arrays) => compilation.bind_inputs(arrays),
            None => compilation.seeded_inputs(),
        };
        let inputs = inputs.within(compilation.source())?;
        compilation.specialize(&inputs);
        Ok(inputs)
    }
}

/// Takes a checked program as far as `engine` needs it.
pub(super) fn prepare(compilation: Compilation, engine: Engine) -> Outcome<Compilation> {
    reported(if engine == Engine::Interp {
        compilation
    } else {
        finished(compilation)
    })
}
