//! Caps, budgets, pauses and core scheduling.

use hvtrace_model::{Activity, CodeClass, ConditionKind, RunState, TaskKey};

use super::builder::*;

const RUNNING_TO_RUNNABLE: u32 = 0x21011;
const RUNNING_TO_OFFLINE: u32 = 0x21031;
const RUNNABLE_TO_RUNNING: u32 = 0x21101;
const IDLE: u32 = 32767 << 16;
const D1V0: u32 = 1 << 16;

/// The class of each reason for which a vCPU is told to stop, or goes offline.
fn holds(all: Records) -> Vec<CodeClass> {
    let trace = all.alone();
    let class = |activity| match activity {
        Activity::StopSignal { signal: code, .. }
        | Activity::State { to: RunState::Offline, why: Some(code), .. } => {
            Some(trace.sources()[0].classes[&code])
        }
        _ => None,
    };
    activities(&trace).into_iter().filter_map(class).collect()
}

#[test]
fn under_credit2_a_vcpu_that_goes_offline_with_no_budget_is_capped() {
    let with_budget = |budget: i32| {
        let all = records().timed(T0, 0x22215, &[0, 0]);
        let all = all.timed(T0, 0x22203, &[D1V0, 5, budget as u32, 9]);
        holds(all.timed(T0, RUNNING_TO_OFFLINE, &[D1V0]))
    };
    assert_eq!(with_budget(-20), [CodeClass::Throttled]);
    assert_eq!(with_budget(20), []);
    assert_eq!(with_budget(i32::MIN), [], "it has no cap");
}

#[test]
fn under_credit_the_last_hypercall_tells_a_pause_from_a_cap() {
    let after_call = |number: u32| {
        let all = records().timed(T0, 0x22009, &[0]).timed(T0, 0x20100d, &[number]);
        holds(all.timed(T0, 0x28003, &[1, 0]))
    };
    let [domctl, iret, vcpu_op] = [36, 23, 24];
    assert_eq!(after_call(domctl), [CodeClass::Paused]);
    assert_eq!(after_call(iret), [CodeClass::Throttled]);
    assert_eq!(after_call(vcpu_op), []);
}

#[test]
fn under_rtds_a_spent_budget_holds_until_it_is_replenished() {
    let all = records()
        .timed(T0, 0x22803, &[D1V0, 500, 0, 9, 0, 0])
        .timed(T0, 0x22803, &[D1V0, 0, 0, 9, 0, 0])
        .timed(T0, 0x22804, &[D1V0, 0, 7, 0, 4000, 0]);
    let change = |activity| match activity {
        Activity::Condition(change) => Some((change.kind, change.holds)),
        _ => None,
    };
    let changes: Vec<_> = activities(&all.alone()).into_iter().filter_map(change).collect();
    assert_eq!(changes, [true, false].map(|holds| (ConditionKind::Throttled, holds)));
}

/// The vCPUs that are placed on a CPU by its number, when one CPU logs these switches.
fn placements(switches: &[(u32, u32)]) -> Vec<(TaskKey, u32)> {
    let mut all = records();
    for &(previous, next) in switches {
        all = all.timed(T0, RUNNING_TO_RUNNABLE, &[previous]);
        all = all.timed(T0, RUNNABLE_TO_RUNNING, &[next]);
    }
    let placement = |activity| match activity {
        Activity::RunsOn { task, cpu } => Some((task, cpu)),
        _ => None,
    };
    activities(&all.alone()).into_iter().filter_map(placement).collect()
}

#[test]
fn one_thread_of_a_core_logs_for_both() {
    let placed = placements(&[(IDLE + 6, D1V0 + 2), (IDLE + 7, D1V0 + 3)]);
    assert_eq!(placed, [(TaskKey::new(1, 2), 6), (TaskKey::new(1, 3), 7)]);
}

#[test]
fn a_cpu_that_switches_alone_keeps_its_vcpus() {
    assert_eq!(placements(&[(IDLE + 6, D1V0 + 3), (D1V0 + 3, D1V0), (D1V0, IDLE + 6)]), []);
}
