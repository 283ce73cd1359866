use xtask::{Kind, Step};

pub const STEP: Step = Step {
    name: "arm-long",
    about: "the tools in Linux guests that lack a right",
    kind: Kind::Full,
    needs: &["arm"],
    run: || super::arm::test("long::"),
};
