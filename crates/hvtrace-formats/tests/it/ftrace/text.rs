use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Activity, RunState, TaskKey, Value};

use super::{activities, events, exits, open, survive, try_open};

/// Lines of thread 70 on CPU 0, a microsecond apart.
fn lines(bodies: &[&str]) -> String {
    let line = |(index, body)| format!("  CPU 0/KVM-70  [000] d..1.  1.{index:06}: {body}\n");
    bodies.iter().enumerate().map(line).collect()
}

#[test]
fn intel_exits_are_known_in_every_spelling() {
    let trace = open(lines(&[
        "kvm_exit: reason HLT rip 0xffff info 0 0",
        "kvm_exit: vcpu 0 reason EPT_VIOLATION rip 0x1 info 181 0",
        "kvm_exit: vcpu 0 reason INVALID_STATE FAILED_VMENTRY rip 0x1 info1 0x0 info2 0x0 requests 0x4",
        "kvm_exit: reason PENDING_INTERRUPT rip 0x1 info 0 0",
        "kvm_exit: reason UNKNOWN (99) rip 0x1 info 0 0",
        "kvm_exit: vcpu 0 reason 0x62 rip 0x1",
        "kvm_exit: vcpu 0 reason NEWER_THAN_US rip 0x1",
        "kvm_exit: [FAILED TO PARSE] exit_reason=30 guest_rip=0x1 isa=1",
    ]));
    let expected = [
        (Some("HLT"), Some(12)),
        (Some("EPT_VIOLATION"), Some(48)),
        (Some("INVALID_STATE"), Some(33)),
        (Some("INTERRUPT_WINDOW"), Some(7)),
        (None, Some(99)),
        (None, Some(98)),
        (Some("NEWER_THAN_US"), None),
        (Some("IO_INSTRUCTION"), Some(30)),
    ];
    assert_eq!(exits(&trace), expected);
}

#[test]
fn other_exits_are_known_in_every_spelling() {
    let trace = open(lines(&[
        "kvm_exit: vcpu 0 reason DE excp rip 0x1",
        "kvm_exit: reason EXIT_EXCP_PF rip 0x1 info 0 0",
        "kvm_exit: <CANT FIND FIELD exit_reason>TRAP: HSR_EC: 0x0001 (WFx), PC: 0xffff",
        "kvm_exit: IRQ: HSR_EC: 0x0000 (UNKNOWN), PC: 0xffff",
        "kvm_exit: TRAP: HSR_EC: 0x001d (SME), PC: 0xffff",
        "kvm_exit: TRAP: HSR_EC: 0x003f (0x3f), PC: 0xffff",
        "kvm_exit: ret=2 esr_ec=0x0016 vcpu_pc=0xffff",
    ]));
    let names = [
        Some("DE excp"),
        Some("PF excp"),
        Some("WFx"),
        Some("IRQ"),
        Some("SME"),
        None,
        Some("HVC64"),
    ];
    let codes = [0x40, 0x4e, 1, 0, 0x1d, 0x3f, 0x16].map(Some);
    assert_eq!(exits(&trace), names.into_iter().zip(codes).collect::<Vec<_>>());
}

#[test]
fn a_switch_gives_the_state_in_every_spelling() {
    let kernel = |state| {
        format!(
            "sched_switch: prev_comm=a b=1 prev_pid=70 prev_prio=120 prev_state={state} next_comm=9 next_pid=0 next_prio=120"
        )
    };
    let plugin =
        |state| format!("sched_switch: kworker/0:1:70 [120] {state} ==> swapper/0:0 [120]");
    let cases = [
        (kernel("R+ ==>"), Some(RunState::Runnable)),
        (kernel("D|K ==>"), Some(RunState::Blocked)),
        (kernel("T ==>"), Some(RunState::Offline)),
        (kernel("x ==>"), None),
        (kernel("4096"), Some(RunState::Runnable)),
        (kernel("128"), Some(RunState::Blocked)),
        (plugin("W"), Some(RunState::Blocked)),
        (plugin("x"), Some(RunState::Blocked)),
        (plugin("Z"), None),
    ];
    for (line, expected) in cases {
        let left =
            activities(&open(lines(&[&line]))).into_iter().find_map(|activity| match activity {
                Activity::State { task, to, .. } if task == TaskKey::thread(70) => Some(Some(to)),
                Activity::TaskEnded(_) => Some(None),
                _ => None,
            });
        assert_eq!(left, Some(expected), "{line}");
    }
}

/// On arm64, KVM saves a vCPU's timers after the switch has been logged.
#[test]
fn a_thread_that_logs_while_it_leaves_does_not_return() {
    let text = lines(&["sched_switch: a:70 [120] S ==> b:71 [120]", "kvm_get_timer_map: VCPU: 0"]);
    let last = activities(&open(text)).pop();
    assert!(matches!(last, Some(Activity::State { task: TaskKey::Thread(71), .. })), "{last:?}");
}

#[test]
fn any_event_keeps_its_fields_or_its_text() {
    let trace = open(lines(&["mine: n=-2 at=0x10, who=two words", "other: free text"]));
    let (mut entries, mut seen) = (trace.entries(), Vec::new());
    while let Some((_, hvtrace_model::Entry::Event(event))) = entries.next() {
        for field in &trace.sources()[0].schema.get(event.id, 0).unwrap().fields[1..] {
            seen.push(match field.read(event.payload, false).unwrap() {
                Value::Text(text) => format!("{}={}", field.name, text.escape_ascii()),
                number => format!("{}={number:?}", field.name),
            });
        }
    }
    assert_eq!(seen, ["n=Signed(-2)", "at=Hex(16)", "who=two words", "text=free text"]);
}

#[test]
fn lines_are_sorted_and_bad_ones_reported() {
    let text = "a-1 [001] 2.0: b: x\nnoise\nCPU:1 [LOST 4 EVENTS]\na-1 [001] 3.0: c: x\na-1 [001] 1.0: a: x\na-1 [0";
    let trace = open(text);
    assert_eq!(events(&trace).iter().map(|event| event.2.as_str()).collect::<String>(), "abc");
    assert_eq!(trace.activities(|_, _, _| {}).lost(), 4);
    let messages: Vec<_> = trace.diagnostics.all().into_iter().map(|found| found.message).collect();
    assert_eq!(
        messages,
        ["the file ends in the middle of line 6", "line 2 is not an event, and is skipped"]
    );
    assert!(
        try_open("# tracer: function_graph\n 0)  1.2 us  |  f();\n")
            .err()
            .unwrap()
            .to_string()
            .contains("function_graph")
    );
}

#[test]
fn a_counter_clock_has_no_rate() {
    let trace = open("a-1 [000] .... 123456: b: x\n");
    assert_eq!((trace.clock.hz, trace.first_time()), (None, Some(123_456)));
}

#[test]
fn no_cut_or_changed_line_makes_it_panic() {
    let text = lines(&[
        "kvm_exit: TRAP: HSR_EC: 0x0001 (WFx), PC: 0xf",
        "sched_switch: a:70 [120] S ==> b:71 [120]",
    ]);
    for (at, value) in (0..text.len()).zip(b" :\xff-[=9".iter().cycle()) {
        let mut changed = text.clone().into_bytes();
        changed[at] = *value;
        survive(changed);
        survive(text[..at].into());
    }
}
