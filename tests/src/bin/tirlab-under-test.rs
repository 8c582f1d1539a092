//! The `tirlab` command again, since Cargo tells a test only where its own package's programs are.

fn main() -> std::process::ExitCode {
    tirlab::cli::main(std::env::args_os()).into()
}
