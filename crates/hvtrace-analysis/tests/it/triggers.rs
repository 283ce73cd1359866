use hvtrace_analysis::live::Triggers;
use hvtrace_engine::InTimeOrder;
use hvtrace_model::Activity::{GuestEntry, Running};
use hvtrace_model::RunState::{Offline, Runnable};

use crate::script::{IOIO, Script, change, exit, idle, vcpu};

/// Xen takes a vCPU offline while a device model reads a port for it, and logs the port afterwards.
#[test]
fn a_slow_port_read_fires() {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 10, exit(IOIO));
    script.switch(0, 20, vcpu(1), Offline, idle(0)).at(0, 520, change(vcpu(1), Offline, Runnable));
    script.switch(0, 530, idle(0), Runnable, vcpu(1)).at(0, 540, GuestEntry);
    let trace = script.trace();
    let mut triggers = Triggers::new(vec!["blocked_in_host > 100".parse().unwrap()]);
    triggers.reshape(&trace);
    let (mut entries, mut fired) = (trace.entries(), Vec::new());
    while let Some((origin, entry)) = entries.next() {
        fired.extend(triggers.take(&trace, origin, &entry).map(|it| (it.time, it.delay)));
    }
    assert_eq!(fired, [(20, Some(("VM 1 vCPU 0".into(), 500)))]);
}
