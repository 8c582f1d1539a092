//! The `tirlab` command: arguments in, files and text out.

mod arguments;
mod bench;
mod bisect;
mod build;
mod check;
mod diff;
mod failure;
mod files;
mod fmt;
mod interrupt;
mod opt;
mod program;
mod reduce;
mod run;
mod serve;
mod share;
mod show;
mod signals;
mod targets;
mod threads;
mod tune;

use std::ffi::OsString;

use clap::Parser;

use self::arguments::{Arguments, Command};
use self::failure::Outcome;
use crate::source::STACK_BYTES;

/// Runs the command, whose name is the first of `arguments`, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command } = Arguments::parse_from(arguments);
    let worker = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || match dispatch(command) {
            Ok(()) => 0,
            Err(failure) => failure.report(),
        });
    match worker.map(std::thread::JoinHandle::join) {
        Ok(Ok(code)) => code,
        Ok(Err(_panic)) => failure::EXIT_BUG,
        Err(error) => failure::Failure::io("cannot start", &error).report(),
    }
}

fn dispatch(command: Command) -> Outcome {
    match command {
        Command::Check(arguments) => check::check(&arguments),
        Command::Fmt(arguments) => fmt::fmt(&arguments),
        Command::Show(arguments) => show::show(&arguments),
        Command::Opt(arguments) => opt::opt(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Bench(arguments) => bench::bench(&arguments),
        Command::Bisect(arguments) => bisect::bisect(&arguments),
        Command::Diff(arguments) => diff::diff(&arguments),
        Command::Build(arguments) => build::build(&arguments),
        Command::Reduce(arguments) => reduce::reduce(&arguments),
        Command::Threads(arguments) => threads::threads(&arguments),
        Command::Tune(arguments) => tune::tune(&arguments),
        Command::Targets(arguments) => targets::targets(&arguments),
        Command::Serve(arguments) => serve::serve(&arguments),
        Command::Share(arguments) => share::share(&arguments),
    }
}
