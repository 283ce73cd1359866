use xtask::{Kind, Step};

pub const STEP: Step = Step {
    name: "arm-long",
    about: "the tools in Linux guests that lack a right, and the recipe for GDB",
    kind: Kind::Full,
    needs: &["arm", "gdb"],
    run: || super::arm::test("long::"),
};
