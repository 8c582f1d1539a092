use clap::{Parser, Subcommand};

use super::{
    bench, bisect, build, check, diff, fmt, opt, reduce, run, serve, share, show, targets, threads,
    tune,
};

/// Looks inside TVM programs and ONNX models, and runs them.
#[derive(Parser)]
#[command(
    name = "tirlab",
    version,
    after_help = "Exit status: 0 done, 1 the program or its inputs are at fault, 2 wrong usage."
)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Parse, infer types and verify
    Check(check::Arguments),
    /// Print the module as TVMScript that TVM 0.27 reads, with any schedule applied
    Fmt(fmt::Arguments),
    /// Print one view: the parse tree, the typed graph, TIR or generated code
    Show(show::Arguments),
    /// Run passes and print the result
    Opt(opt::Arguments),
    /// Compile and run
    Run(run::Arguments),
    /// Show which GPU thread touches which element, with transactions, bank conflicts and races
    Threads(threads::Arguments),
    /// Time compiling and running, with a profile by kernel
    Bench(bench::Arguments),
    /// Compile ahead of time to a library: NAME.so, .o, .c or .wasm
    Build(build::Arguments),
    /// Search schedules by timing them, and write the program with its trace
    Tune(tune::Arguments),
    /// Print a link to a program, a model or a dump, which the playground and every command open
    Share(share::Arguments),
    /// Serve the playground on this machine, and follow a file as it is edited
    Serve(serve::Arguments),
    /// Find the first pass that changes the answer: tirlab's own, or TVM's from a DumpIR folder or a log
    Bisect(bisect::Arguments),
    /// Compare two programs, in any two languages: their text and their results
    Diff(diff::Arguments),
    /// Shrink a program while a test still holds for it
    Reduce(reduce::Arguments),
    /// List the backends, with their attributes and patterns
    Targets(targets::Arguments),
}
