use hvtrace_analysis::summary::{CpuTime, Report, StateTime, summarise};
use hvtrace_model::Activity::{self, GuestEntry, Running};
use hvtrace_model::RunState::{self, Blocked, Runnable};
use hvtrace_model::Selector;

use crate::script::{Script, change, code, exit, idle, vcpu};

fn report(script: &Script) -> Report {
    summarise(&script.trace(), &Selector::default())
}

fn caveats(report: &Report) -> Vec<&str> {
    report.caveats.iter().map(|caveat| caveat.kind).collect()
}

// 0      10   14          50      60  63      100
// | guest | hlt | blocked  | waits  |hlt| guest |
//               |      idle         |
fn one_halt() -> Script {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 0, GuestEntry).at(0, 10, exit(1));
    script.switch(0, 14, vcpu(1), Blocked, idle(0)).at(0, 50, change(vcpu(1), Blocked, Runnable));
    script.switch(0, 60, idle(0), Runnable, vcpu(1)).at(0, 63, GuestEntry).at(0, 100, exit(2));
    script
}

#[test]
fn an_exit_costs_only_its_time_on_the_cpu() {
    let report = report(&one_halt());
    assert_eq!(
        report.cpus[0].time,
        CpuTime { guest: 47, hypervisor: 7, idle: 46, ..CpuTime::default() }
    );
    let [task] = &report.vcpus[..] else { panic!("idle is not listed") };
    assert_eq!(
        task.states,
        StateTime { running: 54, runnable: 10, blocked: 36, ..StateTime::default() }
    );
    assert_eq!((task.wake_latency.count, task.wake_latency.max), (1, 10));
    let exits: Vec<_> =
        task.exits.iter().map(|row| (&*row.reason, row.time.total, row.unfinished)).collect();
    assert_eq!(exits, [("hlt", 7, 0), ("reason 2", 0, 1)]);
    assert_eq!((report.context_switches.count, report.context_switches.to_guest_entry.max), (2, 3));
}

#[test]
fn work_before_the_first_sign_of_who_runs_goes_to_the_task_that_leaves() {
    let mut script = Script::default();
    script.at(0, 0, exit(1)).at(0, 5, GuestEntry).at(0, 20, exit(1));
    script.switch(0, 30, vcpu(4), Blocked, idle(0)).at(0, 40, Running(idle(0)));
    let report = report(&script);
    assert_eq!(
        report.vcpus[0].states,
        StateTime { running: 30, blocked: 10, ..StateTime::default() }
    );
    assert_eq!((report.vcpus[0].exits[0].time.count, report.vcpus[0].own), (2, 15));
    assert!(report.unattributed.is_empty());
}

#[test]
fn exits_with_no_scheduling_events_are_kept_and_explained() {
    let report = report(Script::default().at(3, 0, exit(1)).at(3, 5, GuestEntry));
    assert_eq!((report.unattributed[0].cpu, report.exits[0].time.total), (3, 5));
    assert!(report.vcpus.is_empty() && caveats(&report).contains(&"no_scheduling"));
}

// CPU 0  | VM 1 |////lost////| VM 1  |
// CPU 1  | VM 2                      |     VM 3 is blocked from 0, and woken at 90.
//        0      20           60      100
#[test]
fn a_gap_hides_its_cpu_and_all_that_wait_but_not_who_runs_elsewhere() {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).lose(0, 20, 60).at(0, 60, Running(vcpu(1)));
    script.switch(1, 0, vcpu(3), Blocked, vcpu(2)).at(1, 90, change(vcpu(3), Blocked, Runnable));
    let report = report(script.at(1, 100, Running(vcpu(2))));
    assert_eq!((report.cpus[0].time.guest, report.cpus[0].time.unknown), (60, 40));
    let states: Vec<_> = report.vcpus.iter().map(|row| row.states).collect();
    assert_eq!((states[0].running, states[0].unknown, states[1].running), (60, 40, 100));
    assert_eq!(
        states[2],
        StateTime { blocked: 20, runnable: 10, unknown: 70, ..StateTime::default() }
    );
    assert_eq!((report.lost, report.gaps), (7, 1));
    assert!(
        caveats(&report).contains(&"lost_events") && !caveats(&report).contains(&"missing_records")
    );
}

#[test]
fn a_state_that_the_next_record_denies_is_unknown() {
    let mut script = Script::default();
    script.switch(0, 0, vcpu(1), Blocked, idle(0)).switch(0, 50, idle(0), Runnable, vcpu(1));
    script.switch(0, 70, vcpu(1), Blocked, idle(0)).at(0, 100, Running(idle(0)));
    let report = report(&script);
    assert_eq!(
        report.vcpus[0].states,
        StateTime { running: 20, unknown: 80, ..StateTime::default() }
    );
    assert_eq!(report.vcpus[0].wake_latency.count, 0);
    assert!(caveats(&report).contains(&"missing_records"));
}

#[test]
fn polling_and_user_space_are_told_from_handling() {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 0, exit(1)).at(
        0,
        30,
        Activity::HaltPolled { ticks: 25 },
    );
    script
        .at(0, 32, Activity::UserSpace(true))
        .at(0, 42, Activity::UserSpace(false))
        .at(0, 45, GuestEntry);
    let row = &report(&script).exits[0];
    assert_eq!((row.time.total, row.polling, row.user_space), (10, 25, 10));
}

#[test]
fn a_nested_interrupt_is_not_counted_twice() {
    let mut script = Script::default();
    script.at(0, 0, Activity::IrqBegin(code(5))).at(0, 2, Activity::IrqBegin(code(6)));
    script.at(0, 5, Activity::IrqEnd(code(6))).at(0, 10, Activity::IrqEnd(code(5)));
    let report = report(&script);
    let times: Vec<_> = report.interrupts.iter().map(|row| (row.code, row.total)).collect();
    assert_eq!(times, [(Some(5), Some(7)), (Some(6), Some(3))]);
    assert_eq!(report.cpus[0].interrupt_time, 10);
}

#[test]
fn a_reused_id_is_a_new_task() {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 10, Activity::GroupEnded(1)).at(
        0,
        10,
        Running(idle(0)),
    );
    script.at(0, 30, Running(vcpu(1))).at(0, 35, change(vcpu(1), RunState::Running, Blocked));
    let report = report(&script);
    let lives: Vec<_> = report
        .vcpus
        .iter()
        .map(|row| (row.generation, row.states.running, row.states.offline))
        .collect();
    assert_eq!((lives, report.vms.len()), (vec![(0, 10, 25), (1, 5, 0)], 2));
}

#[test]
fn time_that_steps_back_is_clamped_and_reported() {
    let mut script = Script::default();
    script.at(0, 10, Running(vcpu(1))).at(0, 20, exit(1)).at(0, 15, GuestEntry).at(0, 30, exit(2));
    let report = report(&script);
    assert_eq!((report.cpus[0].time.guest, report.cpus[0].time.hypervisor), (20, 0));
    assert!(caveats(&report).contains(&"backward_time"));
}

fn filtered(script: &Script, filter: hvtrace_model::Filter) -> Report {
    let trace = script.trace();
    summarise(&trace, &filter.resolve(&trace).unwrap())
}

#[test]
fn a_window_clips_time_but_keeps_what_earlier_events_told() {
    let (from, until) = ("+55".parse().ok(), "+70".parse().ok());
    let report = filtered(&one_halt(), hvtrace_model::Filter { from, until, ..Default::default() });
    assert_eq!((report.start, report.duration), (55, 15));
    assert_eq!(
        report.cpus[0].time,
        CpuTime { guest: 7, hypervisor: 3, idle: 5, ..CpuTime::default() }
    );
    assert_eq!(
        report.vcpus[0].states,
        StateTime { running: 10, runnable: 5, ..StateTime::default() }
    );
    assert!(report.exits.is_empty());
}

#[test]
fn vm_and_cpu_filters_choose_rows() {
    let mut script = one_halt();
    script.at(1, 0, Running(vcpu(2)));
    let vms = |filter| filtered(&script, filter).vcpus.iter().map(|row| row.vm).collect::<Vec<_>>();
    assert_eq!(
        vms(hvtrace_model::Filter { vms: "1".parse().unwrap(), ..Default::default() }),
        [Some(1)]
    );
    assert_eq!(
        vms(hvtrace_model::Filter { cpus: "1".parse().unwrap(), ..Default::default() }),
        [Some(2)]
    );
}
