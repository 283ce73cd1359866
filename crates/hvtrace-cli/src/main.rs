//! The `hvtrace` binary.

/// musl's own gives pages back as soon as they are free, and a Xen dom0 pays dearly to get them again.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> std::process::ExitCode {
    hvtrace_cli::run(std::env::args_os().collect()).into()
}
