//! Removing events never creates an alarm, and never turns a failed budget into a pass.
//!
//! It works on ftrace's text, so that the reader too must notice what is missing.

use std::collections::BTreeSet;
use std::io::Read;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::Value;

use crate::support::hvtrace;

const CPUS: u32 = 4;
const VCPUS: u32 = 6;
const SLOT_US: u64 = 4000;

#[derive(Clone, Debug)]
struct Line {
    cpu: u32,
    event: String,
    text: String,
}

#[derive(Clone, Debug)]
enum Removal {
    /// Each kind of event whose bit is set.
    Kinds(u64),
    Cpu(Index),
    /// Up to so many lines of one CPU, in whose place the kernel says that it lost events.
    Lost(Index, usize),
}

fn marked_removals() -> impl Strategy<Value = Removal> {
    let few_kinds = any::<(u64, u64)>().prop_map(|(one, other)| Removal::Kinds(one & other));
    let lost = (any::<Index>(), 1..200usize).prop_map(|(first, count)| Removal::Lost(first, count));
    prop_oneof![any::<u64>().prop_map(Removal::Kinds), few_kinds, lost]
}

fn removals() -> impl Strategy<Value = Vec<Removal>> {
    let one = prop_oneof![3 => marked_removals(), 1 => any::<Index>().prop_map(Removal::Cpu)];
    prop::collection::vec(one, 1..3)
}

fn remove(lines: &mut Vec<Line>, removal: &Removal) {
    if lines.is_empty() {
        return;
    }
    match *removal {
        Removal::Kinds(bits) => {
            let kinds: BTreeSet<_> = lines.iter().map(|line| line.event.clone()).collect();
            let numbered = kinds.into_iter().zip(0..u64::BITS);
            let gone = numbered.filter(|(kind, bit)| bits >> bit & 1 == 1 && !kind.is_empty());
            let gone: BTreeSet<_> = gone.map(|(kind, _)| kind).collect();
            lines.retain(|line| !gone.contains(&line.event));
        }
        Removal::Cpu(line) => {
            let cpu = line.get(lines).cpu;
            lines.retain(|line| line.cpu != cpu);
        }
        Removal::Lost(first, most) => {
            let first = first.index(lines.len());
            let cpu = lines[first].cpu;
            let of_cpu = (first..lines.len()).filter(|&place| lines[place].cpu == cpu);
            let lost: Vec<_> = of_cpu.take(most).collect();
            let text = format!("CPU:{cpu} [LOST {} EVENTS]", lost.len());
            let (&last, others) = lost.split_last().unwrap();
            lines[last] = Line { cpu, event: String::new(), text };
            others.iter().rev().for_each(|&place| _ = lines.remove(place));
        }
    }
}

/// The JSON of a command on `lines`. `None` if too few are left to be a trace.
fn ask(command: &str, lines: &[Line], flags: &[&str]) -> Option<Value> {
    if lines.iter().all(|line| line.event.is_empty()) {
        return None;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let texts: Vec<_> = lines.iter().map(|line| &*line.text).collect();
    std::fs::write(&file, format!("# tracer: nop\n{}\n", texts.join("\n"))).unwrap();
    let outcome = hvtrace([command, "--json", file.path().to_str().unwrap()].iter().chain(flags));
    Some(serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr)))
}

fn seeded(cases: u32) -> TestRunner {
    let config =
        Config { cases, max_shrink_iters: 0, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

/// A host on which each vCPU gets an idle CPU at once, works for a while and halts for long.
#[derive(Default)]
struct Host {
    /// Each with its time in microseconds.
    lines: Vec<(u64, Line)>,
}

impl Host {
    fn log(&mut self, time: u64, cpu: u32, task: &(String, u32), event: &str, fields: &str) {
        let ((name, tid), seconds, micros) = (task, 100 + time / 1_000_000, time % 1_000_000);
        let process = if *tid == 0 { "-------" } else { "   5000" };
        let text = format!(
            "{name:>16}-{tid:<7} ({process}) [{cpu:03}] d.... {seconds}.{micros:06}: {event}: {fields}"
        );
        self.lines.push((time, Line { cpu, event: event.into(), text }));
    }

    fn switch(&mut self, time: u64, cpu: u32, old: &(String, u32), new: &(String, u32)) {
        let state = if old.1 == 0 { "R" } else { "S" };
        let fields = format!(
            "prev_comm={} prev_pid={} prev_prio=120 prev_state={state} ==> next_comm={} next_pid={} next_prio=120",
            old.0, old.1, new.0, new.1
        );
        self.log(time, cpu, old, "sched_switch", &fields);
    }

    /// One vCPU from its wake-up until it halts again. It is `late` to get its CPU, and its first
    /// exit takes as much longer. Returns the time of its halt.
    fn turn(&mut self, start: u64, cpu: u32, vcpu: u32, halted_at: u64, late: u64) -> u64 {
        let idle = (format!("swapper/{cpu}"), 0);
        let thread = (format!("CPU {vcpu}/KVM"), 5010 + vcpu);
        let waking = format!("comm={} pid={} prio=120 target_cpu={cpu:03}", thread.0, thread.1);
        self.log(start, cpu, &idle, "sched_waking", &waking);
        let mut now = start + 20 + late;
        self.switch(now, cpu, &idle, &thread);
        let waited = format!("wait time {} ns, polling valid", (now - halted_at) * 1000);
        self.log(now + 1, cpu, &thread, "kvm_vcpu_wakeup", &waited);
        let accepted = format!("apicid {vcpu} vec 236 (Fixed|edge)");
        self.log(now + 2, cpu, &thread, "kvm_apic_accept_irq", &accepted);
        self.log(now + 3, cpu, &thread, "kvm_inj_virq", "IRQ 0xec");
        for (reason, cost) in [("MSR_WRITE", 3 + late), ("IO_INSTRUCTION", 12), ("HLT", 2)] {
            let rip = 0xffff_ffff_8100_0000 + now % 4096;
            self.log(now + 5, cpu, &thread, "kvm_entry", &format!("vcpu {vcpu}, rip {rip:#x}"));
            now += 900;
            let exit = format!(
                "vcpu {vcpu} reason {reason} rip {rip:#x} info1 0x0 info2 0x0 intr_info 0x0 error_code 0x0"
            );
            self.log(now, cpu, &thread, "kvm_exit", &exit);
            if reason == "IO_INSTRUCTION" {
                let access = "pio_write at 0x3f8 size 1 count 1 val 0xff";
                self.log(now + 1, cpu, &thread, "kvm_pio", access);
                self.log(now + 2, cpu, &thread, "kvm_userspace_exit", "reason KVM_EXIT_IO (2)");
            }
            now += cost;
        }
        self.switch(now, cpu, &thread, &idle);
        now
    }
}

/// In each slot of time, one vCPU takes a turn on one CPU. In the middle slot it is `late`.
fn generate(slots: &[(u32, u32)], late: u64) -> Vec<Line> {
    let mut host = Host::default();
    let mut halted_at = [0; VCPUS as usize];
    let mut start = SLOT_US;
    for (place, &(cpu, vcpu)) in slots.iter().enumerate() {
        let late = if place == slots.len() / 2 { late } else { 0 };
        let halted_at = &mut halted_at[vcpu as usize];
        *halted_at = host.turn(start, cpu, vcpu, *halted_at, late);
        start += SLOT_US + 2 * late;
    }
    host.lines.into_iter().map(|(_, line)| line).collect()
}

fn slots() -> impl Strategy<Value = Vec<(u32, u32)>> {
    prop::collection::vec((0..CPUS, 0..VCPUS), 10..60)
}

fn assert_stays_quiet(
    mut lines: Vec<Line>,
    removals: &[Removal],
    flags: &[&str],
) -> Result<(), TestCaseError> {
    removals.iter().for_each(|removal| remove(&mut lines, removal));
    let left: BTreeSet<_> = lines.iter().map(|line| &*line.event).collect();
    // Only the scheduler's events can show that a task went to a CPU which is missing.
    let lacks_cpu = removals.iter().any(|removal| matches!(removal, Removal::Cpu(_)));
    if lacks_cpu && !left.contains("sched_switch") {
        return Ok(());
    }
    if let Some(answer) = ask("why", &lines, flags) {
        prop_assert!(answer["alarms"] == 0, "{} with {left:?}", answer["headline"]);
    }
    Ok(())
}

#[test]
fn a_generated_quiet_host_stays_quiet() {
    let check = |(slots, removals): (Vec<_>, Vec<_>)| {
        assert_stays_quiet(generate(&slots, 0), &removals, &[])
    };
    seeded(300).run(&(slots(), removals()), check).unwrap();
}

#[test]
fn a_real_capture_stays_below_a_threshold_that_it_kept() {
    let path = "../../samples/kvm/known.report.txt.zst";
    let packed = std::fs::File::open(path).unwrap();
    let mut text = String::new();
    ruzstd::decoding::StreamingDecoder::new(packed).unwrap().read_to_string(&mut text).unwrap();
    let parse = |text: &str| {
        let (_, rest) = text.split_once(" [")?;
        let (cpu, rest) = rest.split_once(']')?;
        let event = rest.split(':').nth(1)?.trim().to_owned();
        Some(Line { cpu: cpu.parse().ok()?, event, text: text.into() })
    };
    let lines: Vec<_> = text.lines().filter_map(parse).collect();
    assert!(lines.len() > 1000);

    // The emulator makes real delays of many milliseconds, and real storms.
    let flags = ["--threshold", "100ms", "--pattern-threshold", "100"];
    assert_eq!(ask("why", &lines, &flags).unwrap()["alarms"], 0);
    let check = |removals: Vec<_>| assert_stays_quiet(lines.clone(), &removals, &flags);
    seeded(40).run(&removals(), check).unwrap();
}

#[test]
fn a_budget_that_the_whole_trace_breaks_never_passes_on_a_part() {
    let rules = tempfile::NamedTempFile::new().unwrap();
    let budgets = ["max(wake_latency) < 5ms", "max(exit) < 5ms"];
    let toml: String = budgets.map(|budget| format!("[[rule]]\nrequire = '{budget}'\n")).concat();
    std::fs::write(&rules, toml).unwrap();
    let verdicts = |lines: &[Line]| -> Vec<Value> {
        let answer = ask("check", lines, &[rules.path().to_str().unwrap()]);
        let outcomes = answer.iter().flat_map(|answer| answer["rules"].as_array().unwrap());
        outcomes.map(|outcome| outcome["verdict"].clone()).collect()
    };
    let check = |(slots, removal): (Vec<_>, Removal)| {
        let mut lines = generate(&slots, 20_000);
        prop_assert_eq!(verdicts(&lines), ["failed", "failed"]);
        remove(&mut lines, &removal);
        let left: BTreeSet<_> = lines.iter().map(|line| &line.event).collect();
        let verdicts = verdicts(&lines);
        prop_assert!(!verdicts.contains(&"passed".into()), "{verdicts:?} with {left:?}");
        Ok(())
    };
    seeded(120).run(&(slots(), marked_removals()), check).unwrap();
}
