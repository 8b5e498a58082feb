//! The program. Its code is in the library beside it, from which `xtask` also makes the manual.

fn main() -> std::process::ExitCode {
    nodestrap::cli::main()
}
