use anyhow::Result;
use xtask::{Kind, Run, Step, cargo};

pub const STEP: Step = Step {
    name: "tracer-aarch64",
    about: "the tracer's tests on its aarch64 assembly, under qemu-user",
    kind: Kind::Full,
    needs: &["static", "qemu-user"],
    run,
};

/// The tests of `process` stay out: they start their own binary, which only QEMU can run.
fn run() -> Result<()> {
    cargo("test -p hvtrace --test it --target aarch64-unknown-linux-musl -- --skip compile_errors")
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_MUSL_RUNNER", "qemu-aarch64")
        .run()
}
