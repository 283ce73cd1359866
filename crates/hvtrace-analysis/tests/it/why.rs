use hvtrace_analysis::DelayKind;
use hvtrace_analysis::why::{DelayRow, PatternKind, Question, Report, ask};
use hvtrace_model::Activity::{self, GuestEntry, IrqBegin, IrqEnd, Running};
use hvtrace_model::RunState::{Blocked, Offline, Runnable};
use hvtrace_model::{
    Access, AddressSpace, Bus, DeviceAction, DeviceActivity, MessageStep, TaskKey,
};

use crate::script::{IOIO, Script, change, code, exit, idle, vcpu};

fn why(script: &Script) -> Report {
    ask(&script.trace(), &Question { threshold: Some(50), ..Question::default() })
}

fn causes(delay: &DelayRow) -> Vec<(&str, Option<u32>, u64)> {
    delay.causes.iter().map(|row| (row.kind.name(), row.irq.or(row.who.vm), row.ticks)).collect()
}

fn alarms(report: &Report) -> Vec<PatternKind> {
    report.patterns.iter().filter(|pattern| pattern.alarm).map(|pattern| pattern.kind).collect()
}

// VM 1   | blocked |            runnable             | runs
// CPU 0  |      VM 2      | exit | irq 9 | exit |VM 2| VM 1
//        0         10     60     65      85     90  100
fn noisy_neighbour() -> Script {
    let mut script = Script::default();
    script.switch(0, 0, vcpu(1), Blocked, vcpu(2)).at(0, 0, GuestEntry);
    script.at(0, 10, change(vcpu(1), Blocked, Runnable)).at(0, 60, exit(2));
    script.at(0, 65, IrqBegin(code(9))).at(0, 85, IrqEnd(code(9))).at(0, 90, GuestEntry);
    script.at(0, 100, exit(1)).switch(0, 100, vcpu(2), Blocked, vcpu(1));
    script
}

#[test]
fn a_wait_is_split_among_the_holder_its_exits_and_interrupts() {
    let report = why(&noisy_neighbour());
    let worst = &report.delays[0];
    assert_eq!(
        (worst.kind, worst.who.vm, worst.start, worst.alarm),
        (DelayKind::WakeLatency, Some(1), 10, true)
    );
    assert_eq!(causes(worst), [("vcpu", Some(2), 60), ("exit", Some(2), 10), ("irq", Some(9), 20)]);
    assert_eq!(causes(&report.delays[1]), [("irq", Some(9), 20), ("exit", Some(2), 10)]);
    let ranking: Vec<_> = report
        .ranking
        .iter()
        .map(|row| (row.who.vm.unwrap(), row.cause.kind.name(), row.cause.ticks))
        .collect();
    assert_eq!(ranking, [(1, "vcpu", 70), (1, "irq", 20), (2, "irq", 20), (2, "exit", 10)]);
    assert_eq!((report.alarms, alarms(&report)), (2, vec![PatternKind::NoisyNeighbour]));
}

// CPU 0  | VM 2 | VM 1 |      VM 3      | VM 2 | VM 1 | VM 2 | irq 9 | VM 2 | VM 1
//        0      20     30               90     100    110    125     130    145
#[test]
fn a_causes_worst_case_is_the_delay_in_which_it_took_most() {
    let mut script = Script::default();
    script.switch(0, 0, vcpu(1), Runnable, vcpu(2)).switch(0, 20, vcpu(2), Runnable, vcpu(1));
    script.switch(0, 30, vcpu(1), Runnable, vcpu(3)).switch(0, 90, vcpu(3), Blocked, vcpu(2));
    script.switch(0, 100, vcpu(2), Runnable, vcpu(1)).switch(0, 110, vcpu(1), Runnable, vcpu(2));
    script.at(0, 125, IrqBegin(code(9))).at(0, 130, IrqEnd(code(9)));
    script.switch(0, 145, vcpu(2), Blocked, vcpu(1));
    let report = ask(&script.trace(), &Question { worst_cases: true, ..Question::default() });
    let worst = |culprit| {
        let mut rows = report.ranking.iter();
        rows.find(|row| (row.who.vm, row.cause.who.vm) == (Some(1), Some(culprit)))?.worst.clone()
    };
    assert_eq!(worst(2), Some(110..145));
    assert_eq!(worst(3), Some(30..100));
}

#[test]
fn a_moment_or_a_kind_narrows_the_question() {
    let trace = noisy_neighbour().trace();
    let kinds =
        |question| ask(&trace, &question).delays.iter().map(|row| row.kind).collect::<Vec<_>>();
    assert_eq!(kinds(Question { at: Some(20), ..Question::default() }), [DelayKind::WakeLatency]);
    assert_eq!(
        kinds(Question { kinds: vec![DelayKind::LongExit], ..Question::default() }),
        [DelayKind::LongExit]
    );
    assert_eq!(kinds(Question { vcpu: Some(3), ..Question::default() }), []);
}

#[test]
fn a_vcpu_that_never_gets_a_cpu_is_reported() {
    let mut script = Script::default();
    script.switch(0, 0, vcpu(1), Runnable, vcpu(2)).at(0, 500, Running(vcpu(2)));
    let report = why(&script);
    assert_eq!(
        (report.delays[0].finished, causes(&report.delays[0])),
        (false, vec![("vcpu", Some(2), 500)])
    );
}

#[test]
fn a_device_wait_is_a_delay_and_a_halt_is_not() {
    for (reason, expected) in [(2, vec![("vcpu", Some(0), 80)]), (1, vec![])] {
        let mut script = Script::default();
        let access =
            Activity::ExitAccess { space: AddressSpace::Port, address: 0x3f8, write: None };
        script.at(0, 0, Running(vcpu(1))).at(0, 0, exit(reason)).at(0, 0, access);
        script.switch(0, 0, vcpu(1), Blocked, vcpu(0)).at(
            0,
            80,
            change(vcpu(1), Blocked, Runnable),
        );
        assert_eq!(why(&script).delays.first().map(causes).unwrap_or_default(), expected);
    }
}

#[test]
fn short_inversions_add_up_however_few_delays_are_listed() {
    let [client, server, hog] = [1, 2, 3].map(vcpu);
    let message = |step, peer| Activity::Message { step, token: 0, peer: Some(peer) };
    let mut script = Script::default();
    for (task, priority) in [(client, 10), (server, 1), (hog, 5)] {
        script.at(0, 0, Activity::Priority { task, priority });
    }
    script.at(0, 0, Running(client));
    for time in (0..10_000).step_by(100) {
        script.at(0, time, message(MessageStep::Send, server));
        script.switch(0, time, client, Blocked, server);
        script.switch(0, time + 1, server, Runnable, hog);
        script.switch(0, time + 21, hog, Runnable, server);
        script.at(0, time + 22, message(MessageStep::Reply, client));
        script.at(0, time + 22, change(client, Blocked, Runnable));
        script.switch(0, time + 22, server, Runnable, client);
    }
    for worst in [1, 20] {
        let question = Question { threshold: Some(50), worst, ..Question::default() };
        let patterns = ask(&script.trace(), &question).patterns;
        let found = patterns.iter().find(|it| it.kind == PatternKind::PriorityInversion).unwrap();
        assert_eq!((found.count, found.ticks, found.alarm), (Some(100), 2000, true));
    }
}

// client 1 | sends |--------------- waits for the reply ---------------|
// server 2         | sends |------------ waits ------------| replies   |
// server 3                 |  |--- runnable ---|  replies  |
// hog 4                       |      runs      |
#[test]
fn an_inversion_is_followed_across_two_servers() {
    let message = |step, peer| Activity::Message { step, token: 0, peer: Some(vcpu(peer)) };
    for (hog_priority, expected) in [(5, vec![PatternKind::PriorityInversion]), (20, vec![])] {
        let mut script = Script::default();
        for (vm, priority) in [(1, 10), (2, 2), (3, 1), (4, hog_priority)] {
            script.at(0, 0, Activity::Priority { task: vcpu(vm), priority });
        }
        script.at(0, 0, Running(vcpu(1))).at(0, 0, message(MessageStep::Send, 2)).switch(
            0,
            0,
            vcpu(1),
            Blocked,
            vcpu(2),
        );
        script.at(0, 3, message(MessageStep::Send, 3)).switch(0, 3, vcpu(2), Blocked, vcpu(3));
        script.switch(0, 5, vcpu(3), Runnable, vcpu(4)).switch(0, 205, vcpu(4), Blocked, vcpu(3));
        script.at(0, 207, message(MessageStep::Reply, 2)).at(
            0,
            207,
            change(vcpu(2), Blocked, Runnable),
        );
        script.switch(0, 207, vcpu(3), Blocked, vcpu(2)).at(0, 210, message(MessageStep::Reply, 1));
        let report = why(&script);
        let worst = &report.delays[0];
        assert_eq!((worst.kind, worst.who.vm), (DelayKind::MessageRoundTrip, Some(1)));
        assert_eq!(
            causes(worst),
            [("vcpu", Some(4), 200), ("vcpu", Some(2), 6), ("vcpu", Some(3), 4)]
        );
        assert_eq!(
            worst.causes[0].via.iter().map(|who| who.vm).collect::<Vec<_>>(),
            [Some(2), Some(3)]
        );
        assert_eq!(alarms(&report), expected);
    }
}

#[test]
fn a_server_that_only_sleeps_raises_no_alarm() {
    let message = |step, peer| Activity::Message { step, token: 0, peer: Some(vcpu(peer)) };
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 0, message(MessageStep::Send, 2)).switch(
        0,
        0,
        vcpu(1),
        Blocked,
        vcpu(2),
    );
    script.switch(0, 1, vcpu(2), Blocked, idle(0)).at(0, 900, change(vcpu(2), Blocked, Runnable));
    script.switch(0, 900, idle(0), Runnable, vcpu(2)).at(0, 901, message(MessageStep::Reply, 1));
    let report = why(&script);
    assert_eq!((report.delays[0].duration, report.alarms), (901, 0));
}

#[test]
fn placement_faults_are_named() {
    let mut script = Script::default();
    script.at(1, 0, Running(idle(1))).switch(0, 0, vcpu(1), Runnable, TaskKey::new(1, 1));
    script.switch(0, 100, TaskKey::new(1, 1), Blocked, vcpu(1));
    assert_eq!(alarms(&why(&script)), [PatternKind::StackedVcpus, PatternKind::IdleCpu]);

    // Waking an idle CPU takes time too, but no other CPU would have been better.
    let mut script = Script::default();
    script.at(1, 0, Running(idle(1))).switch(0, 0, vcpu(1), Blocked, idle(0));
    script.at(0, 10, change(vcpu(1), Blocked, Runnable)).switch(0, 40, idle(0), Runnable, vcpu(1));
    assert_eq!(alarms(&why(&script)), []);
}

#[test]
fn storms_are_told_from_steady_work() {
    for (period, expected) in
        [(10, vec![PatternKind::InterruptStorm, PatternKind::ExitStorm]), (1000, vec![])]
    {
        let mut script = Script::default();
        script.at(0, 0, Running(vcpu(1))).at(1, 0, Running(vcpu(2)));
        for time in (0..300).map(|n| n * period) {
            script.at(0, time, IrqBegin(code(9))).at(0, time + 6, IrqEnd(code(9)));
            script.at(1, time, Activity::GuestExit { reason: Some(code(IOIO)), pc: 0x1000 }).at(
                1,
                time + 5,
                GuestEntry,
            );
        }
        assert_eq!(alarms(&why(&script)), expected);
    }
}

#[test]
fn the_main_cause_is_that_of_the_alarms_and_spares_the_noisy_neighbour() {
    // VM 2 never sleeps. VM 1 waits 60 for it, then keeps it waiting for 90, mostly in short exits.
    let mut script = Script::default();
    script.switch(0, 0, vcpu(1), Blocked, vcpu(2)).at(0, 40, change(vcpu(1), Blocked, Runnable));
    script.switch(0, 100, vcpu(2), Runnable, vcpu(1)).at(0, 100, GuestEntry);
    for time in [100, 130, 160] {
        script.at(0, time + 1, exit(2)).at(0, time + 29, GuestEntry);
    }
    script.switch(0, 190, vcpu(1), Blocked, vcpu(2));
    let report = why(&script);
    let main = report.main_cause.as_ref().unwrap();
    assert_eq!((main.who.vm, main.cause.who.vm, main.cause.ticks), (Some(1), Some(2), 60));
    assert_eq!((report.ranking[0].who.vm, report.ranking[1].cause.kind.name()), (Some(2), "exit"));
    assert_eq!(alarms(&report), [PatternKind::NoisyNeighbour]);
}

#[test]
fn a_vcpu_that_is_offline_for_a_device_model_is_blocked_in_the_host() {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 0, exit(2));
    script.at(
        0,
        0,
        Activity::ExitAccess { space: AddressSpace::Port, address: 0xcf8, write: Some(true) },
    );
    script.switch(0, 5, vcpu(1), Offline, vcpu(2)).at(0, 105, change(vcpu(1), Offline, Runnable));
    script.switch(0, 106, vcpu(2), Blocked, vcpu(1)).at(0, 107, GuestEntry);
    let report = why(&script);
    let worst = &report.delays[0];
    assert_eq!(
        (worst.kind, causes(worst)),
        (DelayKind::BlockedInHost, vec![("vcpu", Some(2), 100)])
    );
}

#[test]
fn an_interrupt_that_may_have_been_taken_in_a_gap_is_no_delay() {
    let inject = || Activity::VirqInjected {
        irq: code(5),
        target: hvtrace_model::VirqTarget::Task(vcpu(1)),
    };
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(1, 0, Running(vcpu(2))).lose(0, 5, 500).at(
        1,
        10,
        inject(),
    );
    script.at(0, 500, Running(vcpu(1))).at(1, 600, inject()).at(
        0,
        607,
        Activity::VirqTaken(code(5)),
    );
    let report = why(&script);
    let found = report.kinds.iter().find(|row| row.kind == DelayKind::InterruptLatency).unwrap();
    assert_eq!((found.time.count, found.time.max), (1, 7));
}

#[test]
fn the_waits_of_a_vcpu_that_also_runs_on_an_untraced_cpu_are_left_out() {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(2))).at(0, 1, change(vcpu(1), Blocked, Runnable));
    script.switch(0, 900, vcpu(2), Runnable, vcpu(1)).switch(0, 910, vcpu(1), Runnable, vcpu(2));
    script.at(0, 950, change(vcpu(1), Blocked, Runnable));
    let report = why(&script);
    assert_eq!((report.alarms, report.delays[0].who.vm), (0, Some(2)));
    assert!(report.caveats.iter().any(|caveat| caveat.kind == "untraced_cpus"));
}

#[test]
fn odd_jobs_of_a_server_that_holds_a_request_do_not_add_up_to_an_alarm() {
    let message = |step, peer| Activity::Message { step, token: 0, peer: Some(vcpu(peer)) };
    for (job, alarms) in [(20, 0), (60, 1)] {
        let mut script = Script::default();
        script.at(0, 0, Running(vcpu(1))).at(0, 0, message(MessageStep::Send, 2));
        script.switch(0, 0, vcpu(1), Blocked, vcpu(2));
        for start in [0, 1000, 2000, 3000] {
            script.switch(0, start + job, vcpu(2), Blocked, idle(0));
            script.at(0, start + 1000, change(vcpu(2), Blocked, Runnable));
            script.switch(0, start + 1000, idle(0), Runnable, vcpu(2));
        }
        assert_eq!(why(script.at(0, 4001, message(MessageStep::Reply, 1))).alarms, alarms);
    }
}

// VM 1    | exit |  runs  |     blocked     |  runs  | exit | guest
// handler        |---------------- 120 --------------|
//         10     20       30               130      140    145
#[test]
fn a_handler_that_works_and_sleeps_is_named_though_it_is_logged_last() {
    let (bus, region, size, value, count, requested) = (Bus::Port, None, None, None, None, None);
    let access = Access { bus, region, address: 1, write: true, size, value, count, requested };
    let handled = DeviceActivity::new(code(7), DeviceAction::Access(access));
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 0, GuestEntry).at(0, 10, exit(2));
    script.at(0, 15, Activity::UserSpace(true)).switch(0, 30, vcpu(1), Blocked, idle(0));
    script.at(0, 130, change(vcpu(1), Blocked, Runnable)).switch(
        0,
        130,
        idle(0),
        Runnable,
        vcpu(1),
    );
    script.at(0, 140, Activity::Device(Box::new(DeviceActivity { ticks: Some(120), ..handled })));
    script.at(0, 142, Activity::UserSpace(false)).at(0, 145, GuestEntry);

    let report = why(&script);
    assert_eq!(report.delays[0].kind, DelayKind::BlockedInHost);
    assert_eq!(causes(&report.delays[0]), [("device", Some(1), 100)]);
    let on_cpu = [("device", Some(1), 20), ("exit", Some(1), 8), ("user_space", Some(1), 7)];
    assert_eq!(causes(&report.delays[1]), on_cpu);
    let ranking = report.ranking.iter().map(|row| (&*row.cause.name, row.cause.ticks));
    assert_eq!(ranking.collect::<Vec<_>>(), [("device 7", 120), ("reason 2", 15)]);
}

#[test]
fn only_the_part_of_a_delay_in_the_window_is_ranked() {
    let mut question = Question { threshold: Some(50), ..Question::default() };
    question.selector.window = hvtrace_model::Window { from: Some(55), until: Some(70) };
    let report = ask(&noisy_neighbour().trace(), &question);
    let lost = |vm| {
        report.ranking.iter().filter(move |row| row.who.vm == Some(vm)).map(|row| row.cause.ticks)
    };
    assert_eq!(
        (report.delays[0].duration, lost(1).sum::<u64>(), lost(2).sum::<u64>()),
        (90, 15, 10)
    );
}

#[test]
fn the_exit_in_which_a_vcpu_ends_is_no_delay() {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 0, GuestEntry).at(0, 10, exit(IOIO));
    assert_eq!(why(script.at(0, 500, Running(vcpu(1)))).alarms, 1);
    script.switch(0, 500, vcpu(1), Runnable, idle(0)).switch(0, 590, idle(0), Runnable, vcpu(1));
    let report = why(script.at(0, 600, Activity::TaskEnded(vcpu(1))));
    assert!(report.delays.is_empty() && report.caveats.iter().any(|it| it.kind == "shutdown"));
}

#[test]
fn a_server_that_spins_on_a_message_is_an_alarm_but_a_long_poll_is_not() {
    let message = |step| Activity::Message { step, token: 7, peer: None };
    for sleeps in [false, true] {
        let mut script = Script::default();
        script.at(0, 0, Running(vcpu(1))).at(0, 0, message(MessageStep::Send));
        script.switch(0, 0, vcpu(1), Blocked, vcpu(2)).at(0, 1, message(MessageStep::Receive));
        if sleeps {
            script.switch(0, 100, vcpu(2), Blocked, idle(0));
        }
        let report = why(script.at(0, 1000, Running(if sleeps { idle(0) } else { vcpu(2) })));
        assert_eq!(report.alarms, u64::from(!sleeps));
        assert!(report.caveats.iter().any(|caveat| caveat.kind == "unanswered_messages"));
        assert!(sleeps || causes(&report.delays[0]) == [("vcpu", Some(2), 1000)]);
    }
}
