use xtask::{Kind, Run, Step, command};

pub const STEP: Step = Step {
    name: "fuzz",
    about: "ten seconds of libFuzzer on each parser",
    kind: Kind::Full,
    needs: &["fuzz"],
    run: || command("fuzz/run").arg("10").run(),
};
