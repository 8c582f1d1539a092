fn main() -> std::process::ExitCode {
    tirlab::cli::main()
}
