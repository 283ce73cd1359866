use hvtrace_model::{
    Activity, CodeClass, ConditionChange, ConditionKind, RequestStep, RunState, Subject, TaskKey,
};

use super::{Reading, VCPU, switch};

fn conditions(lines: &[&str]) -> Vec<ConditionChange> {
    Reading::of(lines).pick(|activity| match activity {
        Activity::Condition(change) => Some((**change).clone()),
        _ => None,
    })
}

#[test]
fn kprobes_show_a_quota() {
    let throttle = "throttle: (throttle_cfs_rq+0x0/0x2a0) cfs_rq=0xffff88805fcfde00";
    let unthrottle = "unthrottle: (unthrottle_cfs_rq+0x0/0x3a0) cfs_rq=0xffff88805fcfde00";
    let run_queue = Subject::RunQueue(0xffff_8880_5fcf_de00);
    let change = |holds| ConditionChange::new(run_queue.clone(), ConditionKind::Throttled, holds);
    assert_eq!(conditions(&[throttle, unthrottle]), [change(true), change(false)]);
}

#[test]
fn a_condition_whose_end_is_not_recorded_does_not_begin() {
    let lines = [
        "throttle: (throttle_cfs_rq+0x0/0x2a0) cfs_rq=0xffff88805fcfde00",
        "mm_vmscan_direct_reclaim_begin: order=0 gfp_flags=GFP_KERNEL",
        "kvm_async_pf_not_present: token 0x1000 gva 0x7f00",
    ];
    assert_eq!(conditions(&lines), []);
}

#[test]
fn each_wait_for_memory_is_paired_by_its_token() {
    let changes = conditions(&[
        "kvm_async_pf_not_present: token 0x1000 gva 0x7f00",
        "mm_vmscan_memcg_reclaim_begin: order=0 gfp_flags=GFP_KERNEL",
        "mm_vmscan_memcg_reclaim_end: nr_reclaimed=32",
        "kvm_async_pf_ready: token 0x1000 gva 0x7f00",
    ]);
    let kinds: Vec<_> = changes.iter().map(|change| (change.kind, change.holds)).collect();
    let expected = [
        (ConditionKind::WaitingForPage, true),
        (ConditionKind::Reclaiming, true),
        (ConditionKind::Reclaiming, false),
        (ConditionKind::WaitingForPage, false),
    ];
    assert_eq!(kinds, expected);
    assert_eq!(changes[0].token, changes[3].token);
    assert_eq!(changes[1].token, changes[2].token);
    assert_ne!(changes[0].token, changes[1].token);
}

#[test]
fn a_request_is_followed_from_its_queue_to_its_end() {
    let reading = Reading::of(&[
        "block_rq_insert: 253,1 R 4096 () 2048 + 8 [worker]",
        "block_rq_issue: 253,1 R 4096 () 2048 + 8 be,0,4 [kworker/0:1H]",
        "block_rq_complete: 253,1 R () 2048 + 8 [0]",
        "block_rq_issue: 253,1 FF 0 () 0 + 0 [worker]",
        "block_rq_complete: 253,1 FF () 18446744073709551615 + 0 [0]",
    ]);
    let steps = reading.pick(|activity| match *activity {
        Activity::Request { device, position, step } => {
            assert_eq!(device.value, 253 << 20 | 1);
            Some((position, step))
        }
        _ => None,
    });
    let expected = [
        (2048, RequestStep::Queued),
        (2048, RequestStep::Issued),
        (2048, RequestStep::Completed),
        (u64::MAX, RequestStep::Issued),
        (u64::MAX, RequestStep::Completed),
    ];
    assert_eq!(steps, expected);
}

#[test]
fn a_stop_signal_and_the_state_that_follows_are_both_a_pause() {
    let reading = Reading::of(&[
        "signal_generate: sig=19 errno=0 code=0 comm=qemu pid=60 grp=1 res=0",
        "signal_generate: sig=20 errno=0 code=0 comm=qemu pid=60 grp=1 res=1",
        "signal_generate: sig=10 errno=0 code=0 comm=qemu pid=60 grp=1 res=0",
        &switch(("CPU 0/KVM", VCPU), "T", ("swapper/0", 0)),
    ]);
    let pauses = reading.pick(|activity| match *activity {
        Activity::StopSignal { target, signal } => Some((target, reading.class(signal))),
        Activity::State { task, to: RunState::Offline, why, .. } => {
            Some((task, reading.class(why?)))
        }
        _ => None,
    });
    assert_eq!(pauses, [60, VCPU].map(|tid| (TaskKey::thread(tid), Some(CodeClass::Paused))));
}

#[test]
fn the_freezer_names_its_cgroup() {
    let changes = conditions(&[
        "cgroup_freeze: root=0 id=77 level=2 path=/machine.slice/web",
        "cgroup_unfreeze: root=0 id=77 level=2 path=/machine.slice/web",
    ]);
    let cgroup = Subject::ControlGroup("/machine.slice/web".into());
    let found: Vec<_> = changes.iter().map(|it| (&it.subject, it.kind, it.holds)).collect();
    assert_eq!(found, [true, false].map(|holds| (&cgroup, ConditionKind::Paused, holds)));
}

#[test]
fn only_a_deep_idle_state_is_named() {
    let reading = Reading::of(&[
        "<idle>-0 | cpu_idle: state=3 cpu_id=0",
        "<idle>-0 | cpu_idle: state=4294967295 cpu_id=0",
        "<idle>-0 | cpu_idle: state=0 cpu_id=0",
    ]);
    let states = reading.pick(|activity| match *activity {
        Activity::IdleState(state) => Some(state.map(|state| state.value)),
        _ => None,
    });
    assert_eq!(states, [Some(3), None, None]);
}

#[test]
fn a_timer_is_due_at_the_end_of_its_slack() {
    let reading = Reading::of(&[
        "hrtimer_start: hrtimer=00000000c01a3e10 function=hrtimer_wakeup expires=1050000 \
         softexpires=1000000 mode=REL",
        "hrtimer_expire_entry: hrtimer=00000000c01a3e10 function=hrtimer_wakeup now=1060000",
    ]);
    let timer = 0xc01a_3e10;
    let timers = reading.pick(|activity| {
        matches!(activity, Activity::TimerSet { .. } | Activity::TimerFired { .. })
            .then(|| activity.clone())
    });
    let expected = [
        Activity::TimerSet { timer, due_ns: 1_050_000 },
        Activity::TimerFired { timer, now_ns: 1_060_000 },
    ];
    assert_eq!(timers, expected);
}

#[test]
fn a_real_time_priority_counts_from_its_base() {
    let reading = Reading::of(&["sched_waking: comm=rtpoll pid=90 prio=49 target_cpu=000"]);
    let base = reading.source.scheduler.real_time_base.unwrap();
    let priorities = reading.pick(|activity| match *activity {
        Activity::Priority { priority, .. } => Some(priority - base),
        _ => None,
    });
    assert_eq!(priorities, [50]);
}
