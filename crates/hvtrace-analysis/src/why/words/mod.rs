//! The one place where delays, causes and patterns become plain English. The sentences are stored
//! in the report, so the terminal, the viewer and Python all say the same.

mod advice;
mod causes;
mod headline;
mod phrases;

pub(super) use headline::{Context, headline};
pub(super) use phrases::Phrases;

use std::cmp::Reverse;

use hvtrace_engine::DelayKind;
use hvtrace_model::{AddressSpace, Ticks, count, counted};

use super::cause::CauseKind;
use super::rows::{CauseRow, DelayRow, Finding, Pattern, PatternKind};
use crate::figures::{Time, share};

/// What a sentence measures times against.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub time: Time,
    /// The time of the trace's first event.
    pub first: Ticks,
    /// Of the part of the trace that is reported on.
    pub duration: Ticks,
}

/// A few words for a kind of delay, as in a table.
pub fn kind(kind: DelayKind) -> &'static str {
    match kind {
        DelayKind::WakeLatency => "wake-up to running",
        DelayKind::Preempted => "preempted",
        DelayKind::BlockedInHost => "blocked in the host",
        DelayKind::InterruptLatency => "interrupt to guest",
        DelayKind::LongExit => "exit",
        DelayKind::MessageRoundTrip => "message round trip",
        DelayKind::LockWait => "lock wait",
        DelayKind::IoLatency => "I/O",
        DelayKind::PageWait => "wait for a page",
        DelayKind::Paused => "paused",
        DelayKind::TimerLatency => "timer to running",
    }
}

/// `guests_cpu` is a guest's own number for the delay's CPU.
pub(super) fn delay(row: &DelayRow, guests_cpu: Option<u32>, time: Time) -> String {
    let at_least = if row.finished { "" } else { "at least " };
    let long = format!("{at_least}{}", time.spelled(row.duration));
    let cpu = match (guests_cpu, row.cpu) {
        (Some(number), _) => format!("the guest's CPU {number}"),
        (None, Some(number)) => format!("CPU {number}"),
        (None, None) => "a CPU".into(),
    };
    let subject = |fallback| row.subject.as_deref().unwrap_or(fallback);
    let what = match row.kind {
        DelayKind::WakeLatency => format!("woke, then waited {long} for {cpu}"),
        DelayKind::Preempted if !row.finished => {
            format!("was runnable, and waited {long} for {cpu}")
        }
        DelayKind::Preempted => format!("was preempted, and waited {long} for {cpu}"),
        DelayKind::BlockedInHost => {
            format!("was blocked in the host for {long} ({})", subject("an exit"))
        }
        DelayKind::InterruptLatency if !row.finished => {
            format!(
                "had {} pending for {long}, and never entered its guest",
                subject("an interrupt")
            )
        }
        DelayKind::InterruptLatency => format!("got {} after {long}", subject("an interrupt")),
        DelayKind::LongExit => {
            format!("spent {long} in one exit ({})", subject("no reason logged"))
        }
        DelayKind::MessageRoundTrip => {
            format!("waited {long} for a reply from {}", subject("a server"))
        }
        DelayKind::LockWait => format!("waited {long} for a lock"),
        DelayKind::IoLatency if row.inferred => {
            format!("waited {long} for I/O, inferred from a request to disk {}", subject("?"))
        }
        DelayKind::IoLatency => {
            format!("waited {long} from its kick ({}) to its interrupt", subject("a device"))
        }
        DelayKind::PageWait => format!("waited {long} for a page"),
        DelayKind::Paused => format!("was paused for {long}"),
        DelayKind::TimerLatency => format!("ran {long} after its timer was due"),
    };
    format!("{} {what}", row.who.name())
}

/// One line of a delay's explanation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CauseLine {
    /// Its part of the delay.
    pub ticks: Ticks,
    /// What went on.
    pub text: String,
    /// The place in [`DelayRow::causes`] of the first cause that it stands for.
    pub first: usize,
}

/// The lines that explain a delay, greatest first. Another task's exits are folded into that task's.
pub fn cause_lines(delay: &DelayRow) -> Vec<CauseLine> {
    let is_in_exit = |row: &CauseRow| {
        matches!(
            row.kind,
            CauseKind::Exit | CauseKind::UserSpace | CauseKind::Device | CauseKind::Polling
        )
    };
    let is_bystanders = |row: &CauseRow| {
        let runs = matches!(row.kind, CauseKind::Vcpu | CauseKind::Thread | CauseKind::Hypervisor);
        (runs || is_in_exit(row)) && row.who != delay.who && row.via.last() != Some(&row.who)
    };
    let together = |one: &CauseRow, other: &CauseRow| {
        is_bystanders(one) && is_bystanders(other) && one.who == other.who && one.via == other.via
    };
    let mut lines = Vec::new();
    let mut first = 0;
    for group in delay.causes.chunk_by(together) {
        let ticks = group.iter().map(|row| row.ticks).sum();
        let exits: Vec<_> =
            group.iter().filter(|row| is_bystanders(row) && is_in_exit(row)).collect();
        let text = match exits.first() {
            Some(most) => {
                let in_exits = share(exits.iter().map(|row| row.ticks).sum(), ticks);
                format!(
                    "{} held the CPU ({in_exits} in exits, most for {})",
                    most.who.name(),
                    most.name
                )
            }
            None => group[0].text.clone(),
        };
        lines.push(CauseLine { ticks, text, first });
        first += group.len();
    }
    lines.sort_by_key(|line| Reverse(line.ticks));
    lines
}

/// `worker_of` is the VM, if the finding's task is a worker, whose own name does not say.
pub(super) fn finding(finding: &Finding, worker_of: Option<&str>, scale: Scale) -> String {
    let row = &finding.row;
    let task = match worker_of {
        Some(vm) => format!("{}, a worker of {vm},", row.who.name()),
        None => row.who.name().into(),
    };
    let lost = share(row.cause.ticks, scale.duration);
    let text = format!("{task} lost {lost} of the time while {}.", row.cause.text);
    let worst = scale.time.spelled(finding.worst_case.ticks);
    let at = scale.time.offset(finding.worst_case.start.saturating_sub(scale.first));
    let total = scale.time.spelled(finding.ticks);
    let alarms = format!("{} alarms, at worst {worst} at {at}", count(finding.count));
    match (finding.tasks, finding.count) {
        (1, 1) => format!("{text} Of that, {worst} was in one alarm, at {at}."),
        (1, _) => format!("{text} Of that, {total} was in {alarms}."),
        (tasks, _) => format!("{text} In all, {tasks} tasks of the VM lost {total} in {alarms}."),
    }
}

pub(super) fn pattern(pattern: &Pattern, scale: Scale) -> String {
    let task = pattern.who.name();
    let culprit = pattern.culprit.as_deref().unwrap_or_default();
    let spent = scale.time.spelled(pattern.ticks);
    let cost = format!("{spent} ({} of the time)", share(pattern.ticks, scale.duration));
    let times = pattern.count.unwrap_or(0);
    let span = pattern.span.unwrap_or(0);
    let mut burst = format!("{} times in {}", count(times), scale.time.spelled(span));
    if pattern.ticks > 0 {
        burst += &format!(", and took {} of that time", share(pattern.ticks.min(span), span));
    }
    match pattern.kind {
        PatternKind::NoisyNeighbour => format!(
            "Noisy neighbour: {task} waited {cost} behind {culprit}, which hardly ever sleeps. Move one of them, or lower the neighbour's priority."
        ),
        PatternKind::IdleCpu => format!(
            "Runnable beside an idle CPU: in {}, {task} waited {cost} while another CPU was idle. Check its pinning.",
            counted(times, "wait")
        ),
        PatternKind::StackedVcpus => format!(
            "Two vCPUs of a VM on one CPU: {task} waited {cost} behind {culprit}. Spread them, or give the VM fewer."
        ),
        PatternKind::InterruptStorm => format!(
            "Interrupt storm: {culprit} came to CPU {} {burst}. Check its device, or move it to another CPU.",
            pattern.cpu.unwrap_or(0)
        ),
        PatternKind::ExitStorm => {
            format!("Exit storm: {task} exited for {culprit} {burst}. The guest may be polling.")
        }
        PatternKind::PriorityInversion => format!(
            "Priority inversion: {task} waited for {}, which the less urgent {culprit} kept from running for {cost}. Let servers inherit their clients' priority.",
            pattern.via.join(", and that for ")
        ),
        PatternKind::PreemptedWaker => format!(
            "Waker on a preempted vCPU: {task} slept until {} woke it, which was held up for {cost} while {culprit} waited for a CPU. Look at that vCPU's delays.",
            pattern.via.concat()
        ),
        PatternKind::FaultLoop => format!(
            "Fault loop: {task} exited for {culprit} {burst}. Look at what backs that address, and what keeps unmapping it."
        ),
        PatternKind::OneAddress => format!(
            "One address: every interrupt found {task} at {culprit}, {burst}. The guest may be spinning; look that address up in its symbols."
        ),
        PatternKind::Stopped => format!(
            "Stopped: {task} stopped with {culprit}, and did not run again in the {spent} that followed. Look in its VMM's log."
        ),
    }
}

/// `port 0x3f8 (COM1)`; without a space, the address of an instruction.
pub(super) fn place(space: Option<AddressSpace>, address: u64, name: Option<&str>) -> String {
    let noun = match space {
        Some(AddressSpace::Port) => "port",
        Some(AddressSpace::Mmio) => "MMIO",
        Some(AddressSpace::Memory) => "address",
        Some(AddressSpace::Register) => "register",
        None => "instruction",
    };
    match name {
        Some(name) => format!("{noun} {address:#x} ({name})"),
        None => format!("{noun} {address:#x}"),
    }
}
