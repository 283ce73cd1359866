use xtask::{Kind, Step};

pub const STEP: Step = Step {
    name: "kvm-6.12",
    about: "record --kvm on Linux 6.12, also as a real-time host",
    kind: Kind::Full,
    needs: &["kvm", "static"],
    run: || {
        super::kvm::record("6.12")?;
        super::kvm_real_time::record("6.12")
    },
};
