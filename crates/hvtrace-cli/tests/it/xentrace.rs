//! What `xentrace` does without Xen. `labs/xen/test-recorder.sh` has the rest.

use std::process::Command;

use crate::support::{Outcome, hvtrace};

#[test]
fn a_link_called_xentrace_takes_its_flags() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("xentrace");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_hvtrace"), &link).unwrap();
    let run = |flag| Outcome::of(Command::new(&link).arg(flag)).text();
    assert!(run("-?").contains("--log-thresh"));
    assert!(run("-V").contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn an_unknown_class_gets_the_list_of_names() {
    assert!(hvtrace(["xentrace", "-e", "shed"]).error().contains("sched, sched-min"));
}
