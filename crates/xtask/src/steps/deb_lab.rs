//! The checks are in `labs/kvm/package-test.sh`.

use anyhow::Result;
use xtask::{Arch, Kind, Step, cache_dir, debian_package, hvtrace_dist, kvm_lab};

pub const STEP: Step = Step {
    name: "deb-lab",
    about: "the .deb installs in a clean Debian, where systemd runs its monitor on real KVM",
    kind: Kind::Full,
    needs: &["kvm", "static", "debian-root"],
    run,
};

fn run() -> Result<()> {
    let hvtrace = hvtrace_dist(Arch::X86_64)?;
    let package = debian_package(Arch::X86_64, &hvtrace, &hvtrace)?;
    let debian = cache_dir().join("debian-root/debian.tar");
    let options = ["--init", "labs/kvm/debian-init", "--mem", "2048", "--timeout", "900"];
    kvm_lab("labs/kvm/package-test.sh", "6.1", &options, &[&package, &debian])?;
    Ok(())
}
