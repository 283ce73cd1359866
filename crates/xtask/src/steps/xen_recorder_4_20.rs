use xtask::{Kind, Step};

pub const STEP: Step = Step {
    name: "xen-recorder-4.20",
    about: "the same binary and checks as xen-recorder, in Xen 4.20",
    kind: Kind::Full,
    needs: &["xen-4.20"],
    run: || super::xen_recorder::run_in("4.20"),
};
