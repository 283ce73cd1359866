//! The `hvtrace` binary.

fn main() -> std::process::ExitCode {
    hvtrace_cli::run(std::env::args_os().collect()).into()
}
