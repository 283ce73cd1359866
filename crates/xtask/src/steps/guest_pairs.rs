use xtask::{Kind, Step};

pub const STEP: Step = Step {
    name: "guest-pairs",
    about: "plant a fault in a guest and one in its host, in KVM and in Xen, and ask why",
    kind: Kind::Full,
    needs: &["kvm", "xen", "static"],
    run: || {
        super::tickets::plant_and_test("guest-pairs", &["kvm-pair", "xen-pair"], "guest_pairs::")
    },
};
