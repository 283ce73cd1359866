//! Text traces as they arrive in mail, logs and tickets.

use std::path::PathBuf;

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Error, Input, OpenOptions, Refusal, open, open_input};
use hvtrace_model::{Activity, Entry, Kind, Severity, Trace, Value};

const FTRACE: &str = "\
# tracer: nop
# entries-in-buffer/entries-written: 6/6   #P:4
          <idle>-0       [002] d..2.   500.000010: sched_switch: prev_comm=swapper/2 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=qemu-system-x86 next_pid=7101 next_prio=120
 qemu-system-x86-7101    [002] d..1.   500.000020: kvm_entry: vcpu 0, rip 0xffffffff81234561
 qemu-system-x86-7101    [002] d..1.   500.000050: kvm_exit: vcpu 0 reason MSR_WRITE rip 0xffffffff81234560 info1 0x0 info2 0x0
 qemu-system-x86-7101    [002] d..1.   500.000052: kvm_entry: vcpu 0, rip 0xffffffff81234561
 qemu-system-x86-7101    [002] d..1.   500.000090: kvm_exit: vcpu 0 reason HLT rip 0xffffffff81234560 info1 0x0 info2 0x0
 qemu-system-x86-7101    [002] d..2.   500.000099: sched_switch: prev_comm=qemu-system-x86 prev_pid=7101 prev_prio=120 prev_state=S ==> next_comm=swapper/2 next_pid=0 next_prio=120
";
const EVENTLIB: &str = include_str!("../../../../samples/eventlib/two-cpus.txt");
const QEMU: &str = "\
7@1.000001:pic_set_irq master 1 irq 4 level 0
7@1.000002:memory_region_ops_write cpu 0 mr 0x5 addr 0x9000000 value 0x41 size 4 name 'pl011'
7@1.000003:memory_region_ops_write cpu 0 mr 0x5 addr 0x9000000 value 0x4142434445464748 size 8 name 'pl011'
";

pub fn case(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../samples/cases/inputs", name].iter().collect()
}

pub fn event_count(trace: &Trace) -> u64 {
    trace.activities(|_, _, _| {}).events()
}

fn try_read(text: &str) -> Result<Trace, Error> {
    open_input(&Input::from_bytes("pasted", text), &OpenOptions::default())
}

fn read(text: &str) -> Trace {
    try_read(text).unwrap()
}

fn read_case(name: &str) -> Trace {
    open(case(name), &OpenOptions::default()).unwrap()
}

/// Each event's time, name and fields.
fn printed(trace: &Trace) -> Vec<String> {
    let mut entries = trace.entries();
    let mut lines = Vec::new();
    while let Some((_, entry)) = entries.next() {
        let Entry::Event(event) = entry else { continue };
        let kind = trace.sources()[0].schema.get(event.id, event.payload.len()).unwrap();
        let mut line = format!("{} {}", event.time, kind.name);
        for field in &kind.fields {
            line += &match field.read(event.payload, false).unwrap() {
                Value::Text(text) => format!(" {}={}", field.name, text.escape_ascii()),
                value => format!(" {}={value:?}", field.name),
            };
        }
        lines.push(line);
    }
    lines
}

fn damage(trace: &Trace) -> Vec<&'static str> {
    let all = trace.diagnostics.all().into_iter();
    all.filter(|found| found.severity != Severity::Note).map(|found| found.kind).collect()
}

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

fn cut_at(text: &str, column: usize) -> String {
    each_line(text, |line| line[..line.len().min(column)].trim_end().into())
}

#[track_caller]
fn assert_alike(changed: &Trace, clean: &Trace, how: &str) {
    assert_eq!(printed(changed), printed(clean), "{how}");
    assert_eq!(changed.sources()[0].tasks, clean.sources()[0].tasks, "{how}");
    assert_eq!(damage(changed), [""; 0], "{how}");
}

#[test]
fn a_prefix_on_each_line_changes_nothing() {
    let untimed = each_line(QEMU, |line| line.split_once(':').unwrap().1.into());
    let dated = each_line(&untimed, |line| format!("2026-12-25T03:58:42.000001Z {line}"));
    let prefixes = [
        "> ",
        ">>",
        "[   12.345678] ",
        "Dec 30 03:55:28 my_host kernel: ",
        "2026-12-30T03:55:28+00:00 host run[12]: ",
    ];
    for text in [FTRACE, EVENTLIB, QEMU, &untimed, &dated] {
        for prefix in prefixes {
            let prefixed = each_line(text, |line| format!("{prefix}{line}"));
            assert_alike(&read(&prefixed), &read(text), prefix);
        }
    }
}

#[test]
fn an_unknown_prefix_stays_out_of_events_and_names() {
    let events = FTRACE.splitn(3, '\n').last().unwrap();
    for text in [events, EVENTLIB, QEMU] {
        for prefix in ["vm-1  | ", "trace.txt:12:", "    17\t"] {
            let prefixed = each_line(text, |line| format!("{prefix}{line}"));
            assert_alike(&read(&prefixed), &read(text), prefix);
        }
    }
}

#[test]
fn html_entities_are_undone_only_in_a_text_that_was_escaped() {
    let escaped = FTRACE.replace('>', "&gt;").replace('<', "&lt;");
    assert_alike(&read(&escaped), &read(FTRACE), "escaped");
    let marker = read("a-1 [000] 1.0: tracing_mark_write: a &amp; b\n");
    assert!(printed(&marker)[0].ends_with("a &amp; b"));
}

#[test]
fn a_known_event_that_does_not_parse_is_lost() {
    for (whole, broken) in [
        ("reason HLT rip 0xffffffff81234560 info1 0x0 info2 0x0", "reason HL"),
        ("kvm_exit: vcpu 0 reason HLT rip 0xffffffff81234560 info1 0x0 info2 0x0", "kvm_ex"),
        (" next_pid=0 next_prio=120", ""),
        (" next_pid=7101 next_prio=120", " next_p"),
    ] {
        let trace = read(&FTRACE.replace(whole, broken));
        let totals = trace.activities(|_, _, _| {});
        assert_eq!((totals.events(), totals.lost()), (5, 1), "{broken}");
        assert_eq!(damage(&trace), ["bad_event"], "{broken}");
    }
}

#[test]
fn lines_cut_at_any_column_are_damage_and_give_no_wrong_address() {
    for column in 60..170 {
        let Ok(trace) = try_read(&cut_at(FTRACE, column)) else { continue };
        assert!(trace.diagnostics.is_damaged(), "{column}");
        trace.activities(|_, _, activity| {
            if let Activity::GuestExit { pc, .. } = activity {
                assert_eq!(*pc, 0xffff_ffff_8123_4560, "{column}");
            }
        });
    }
}

#[test]
fn cut_lines_are_noticed_even_if_all_of_them_parse() {
    let exit =
        |reason| format!("a-1 [000] 1.0: kvm_exit: reason {reason} rip 0xffffffff81234560\n");
    let exits = ["HLT", "CPUID", "MSR_WRITE"].map(exit).concat();
    let text = format!("a-1 [000] 0.5: kvm_entry: vcpu 0\n{exits}");
    assert_eq!(damage(&read(&text)), [""; 0]);
    assert!(damage(&read(&cut_at(&text, 52))).contains(&"cut_lines"));
}

#[test]
fn cut_lines_of_qemu_and_eventlib_are_damage() {
    assert!(damage(&read(&cut_at(QEMU, 80))).contains(&"cut_lines"));
    assert!(damage(&read(&cut_at(EVENTLIB, 70))).contains(&"cut_lines"));
}

#[test]
fn fewer_events_than_the_header_states_is_damage() {
    let trace = read(&FTRACE.replace("6/6", "9/9"));
    assert_eq!(
        (damage(&trace), trace.activities(|_, _, _| {}).lost()),
        (vec!["missing_events"], 3)
    );
}

#[test]
fn a_text_with_no_event_is_refused() {
    for text in ["# tracer: nop\n#\n", "cpus=2\n", "# tracer: nop\na-1 [000] 1.0: kvm_exit: rea\n"]
    {
        let error = try_read(text).err().unwrap();
        assert!(matches!(error, Error::Invalid { cause: Refusal::NoEvents { .. }, .. }), "{error}");
    }
}

#[test]
fn wrapped_lines_are_refused_as_such() {
    let error = open(case("wrapped-lines.txt"), &OpenOptions::default()).err().unwrap();
    assert!(matches!(error, Error::Invalid { cause: Refusal::WrappedLines { line: 1 }, .. }));
}

#[test]
fn rarer_columns_are_read() {
    for (name, events, first_time) in [
        ("tsc-clock.txt", 3, 400_000_000_001_000),
        ("tsc-clock-flags.txt", 3, 400_000_000_001_000),
        ("rt-latency-form.txt", 2, 10_000),
        ("no-task-column.txt", 4, 500_000_000_000),
    ] {
        let trace = read_case(name);
        let totals = trace.activities(|_, _, _| {});
        assert_eq!((totals.events(), totals.first()), (events, Some(first_time)), "{name}");
        assert_eq!(damage(&trace), [""; 0], "{name}");
    }
}

#[test]
fn without_a_column_of_threads_switches_tell_who_runs() {
    assert_eq!(read_case("no-task-column.txt").diagnostics.all()[0].kind, "no_threads");
    let anonymous = each_line(FTRACE, |line| line[line.find('[').unwrap_or(0)..].into());
    assert_eq!(printed(&read(&anonymous)), printed(&read(FTRACE)));
}

#[test]
fn a_stack_is_one_event() {
    let text = "a-1 [000] 1.0: <stack trace>\n => schedule\n => io_schedule (ffffffff81000000)\n";
    let expected = " functions=schedule io_schedule";
    assert!(matches!(&printed(&read(text))[..], [event] if event.ends_with(expected)));
}

#[test]
fn the_state_letters_of_a_newer_plugin_are_read() {
    let trace = read_case("new-state-letters.txt");
    let state = trace.sources()[0].schema.iter().next().unwrap().field("prev_state").unwrap();
    let Kind::Enum(letters) = &state.kind else { panic!("{state:?}") };
    let mut states = Vec::new();
    let mut entries = trace.entries();
    while let Some((_, Entry::Event(event))) = entries.next() {
        states.push(letters[&state.integer(event.payload, false).unwrap()].as_str());
    }
    assert_eq!(states, ["I", "Z"]);
}
