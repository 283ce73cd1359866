use anyhow::Result;
use xtask::{Kind, Run, Step, cargo};

pub const STEP: Step = Step {
    name: "clippy",
    about: "clippy, with warnings as errors",
    kind: Kind::Lint,
    needs: &[],
    run,
};

fn run() -> Result<()> {
    cargo("clippy --workspace --all-targets --keep-going -- -D warnings").run()?;
    cargo("clippy -p hvtrace-cli --no-default-features -- -D warnings").run()?;
    // Nothing is linked, so libFuzzer need not be compiled.
    cargo("clippy --manifest-path fuzz/Cargo.toml -- -D warnings")
        .envs([("RUSTFLAGS", "--cfg fuzzing"), ("CUSTOM_LIBFUZZER_PATH", "./libnone.a")])
        .run()
}
