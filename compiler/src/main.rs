//! The `tirlab` command.

fn main() -> std::process::ExitCode {
    tirlab::cli::main(std::env::args_os()).into()
}
