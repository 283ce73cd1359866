use hvtrace_analysis::live::Triggers;
use hvtrace_engine::{Follower, InTimeOrder};
use hvtrace_model::Activity::{GuestEntry, Running, TaskEnded};
use hvtrace_model::RunState::{Offline, Runnable};
use hvtrace_model::TaskKey;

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

#[test]
fn an_exit_that_never_ends_fires_once() {
    const MILLISECOND: u64 = 1000;
    let mut script = Script::default();
    script.switch(0, 0, idle(0), Runnable, vcpu(1)).at(0, 5, GuestEntry).at(0, 10, exit(IOIO));
    script.switch(1, 10, idle(1), Runnable, vcpu(2));
    for time in (1..200).map(|step| step * 10 * MILLISECOND) {
        script.at(1, time, GuestEntry).at(1, time + 9 * MILLISECOND + 990, exit(IOIO));
    }
    let mut trace = script.trace();
    trace.clock.hz = Some(1_000_000);
    let mut triggers = Triggers::new(vec!["long_exit > 1ms".parse().unwrap()]);
    triggers.reshape(&trace);
    let (mut entries, mut fired) = (trace.entries(), Vec::new());
    while let Some((origin, entry)) = entries.next() {
        fired.extend(triggers.take(&trace, origin, &entry).and_then(|it| it.delay));
    }
    let [(task, duration)] = &fired[..] else { panic!("{fired:?}") };
    assert_eq!(task, "VM 1 vCPU 0");
    assert!(*duration < 600 * MILLISECOND);
}

#[test]
fn tasks_that_have_ended_retire_and_make_room() {
    let mut script = Script::default();
    for tid in 1..=5000 {
        let (thread, time) = (TaskKey::thread(tid), u64::from(tid) * 10);
        script.switch(0, time, idle(0), Runnable, thread);
        script.switch(0, time + 5, thread, Offline, idle(0)).at(0, time + 5, TaskEnded(thread));
    }
    let trace = script.trace();
    let (mut follower, mut entries) = (Follower::new(&trace), trace.entries());
    let mut most_tasks = 0;
    while let Some((origin, entry)) = entries.next() {
        follower.follow(origin, &entry, &mut ());
        if entry.time() % 1000 == 0 {
            follower.retire();
        }
        most_tasks = most_tasks.max(follower.machine().task_count());
    }
    assert!((100..250).contains(&most_tasks), "{most_tasks}");
}
