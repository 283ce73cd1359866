//! Delays, causes and patterns as plain English.

use hvtrace_analysis::DelayKind;
use hvtrace_analysis::why::{CauseRow, DelayRow, Pattern, PatternKind, Who};
use hvtrace_model::Ticks;

use crate::render::{Time, count, counted, share};

pub fn name(who: &Who) -> &str {
    who.label.as_deref().unwrap_or("nobody")
}

pub fn kind(kind: DelayKind) -> &'static str {
    match kind {
        DelayKind::WakeLatency => "wake-up to running",
        DelayKind::Preempted => "preempted",
        DelayKind::BlockedInHost => "blocked in the host",
        DelayKind::InterruptLatency => "interrupt to guest",
        DelayKind::LongExit => "exit",
        DelayKind::MessageRoundTrip => "message round trip",
        DelayKind::LockWait => "lock wait",
    }
}

pub fn delay(row: &DelayRow, time: Time) -> String {
    let long =
        format!("{}{}", if row.finished { "" } else { "at least " }, time.spelled(row.duration));
    let cpu = row.cpu.map_or("a CPU".into(), |cpu| format!("CPU {cpu}"));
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
        DelayKind::InterruptLatency => format!("got {} after {long}", subject("an interrupt")),
        DelayKind::LongExit => {
            format!("spent {long} in one exit ({})", subject("no reason logged"))
        }
        DelayKind::MessageRoundTrip => {
            format!("waited {long} for a reply from {}", subject("a server"))
        }
        DelayKind::LockWait => format!("waited {long} for a lock"),
    };
    format!("{} {what}", name(&row.who))
}

/// The time and the words for each cause, and its place in `delay.causes`. Another task's exits are
/// folded into that task's line.
pub fn causes(delay: &DelayRow) -> Vec<(Ticks, String, usize)> {
    let is_holder = |row: &CauseRow| {
        row.who != delay.who
            && row.who.label.is_some()
            && row.via.last() != Some(&row.who)
            && !matches!(row.kind, "blocked" | "offline")
    };
    let together = |a: &CauseRow, b: &CauseRow| {
        is_holder(a) && is_holder(b) && (&a.who, &a.via) == (&b.who, &b.via)
    };
    let (mut lines, mut place) = (Vec::<(Ticks, _, _)>::new(), 0);
    for group in delay.causes.chunk_by(together) {
        let (first, total) = (&group[0], group.iter().map(|row| row.ticks).sum());
        let exits: Vec<_> = group
            .iter()
            .filter(|row| matches!(row.kind, "exit" | "user_space" | "device" | "polling"))
            .collect();
        let text = match exits.first().filter(|_| is_holder(first)) {
            Some(most) => {
                let in_exits = share(exits.iter().map(|row| row.ticks).sum(), total);
                format!(
                    "{} held the CPU ({in_exits} in exits, most for {})",
                    name(&first.who),
                    most.name
                )
            }
            None => cause(first, &delay.who),
        };
        lines.push((total, text, place));
        place += group.len();
    }
    lines.sort_by_key(|line| std::cmp::Reverse(line.0));
    lines
}

/// A cause, as seen by `victim`.
pub fn cause(row: &CauseRow, victim: &Who) -> String {
    let (task, what) = (name(&row.who), &row.name);
    let own = row.who == *victim;
    let whose = if own { "its own".into() } else { format!("{task}'s") };
    match row.kind {
        "exit" if what == "hypervisor work" => {
            format!("the hypervisor worked for {}", if own { "it" } else { task })
        }
        "exit" => format!("{whose} {what} exits were handled"),
        "user_space" if own => format!("the VMM handled its {what} exits"),
        "user_space" => format!("the VMM handled {whose} {what} exits"),
        "device" => {
            format!("the device {what} handled {} accesses", if own { "its" } else { &whose })
        }
        "polling" => format!("{task} polled in a halt"),
        "irq" if what.starts_with("irq ") => format!("{what} was handled"),
        "irq" => format!("interrupt {what} was handled"),
        "switch" => "the CPU switched tasks".into(),
        "idle" => "the CPU was still idle".into(),
        "blocked" if matches!(&**what, "asleep" | "sleeping") => {
            format!("{} slept", if own { "it" } else { task })
        }
        "blocked" => format!("{} slept ({what})", if own { "it" } else { task }),
        "offline" => format!("{} was {what}", if own { "it" } else { task }),
        "unknown" => "the trace does not say what happened".into(),
        _ if own => "it ran".into(),
        _ if row.via.last() == Some(&row.who) => format!("{task} worked"),
        _ => format!("{task} held the CPU"),
    }
}

pub fn pattern(pattern: &Pattern, duration: Ticks, time: Time) -> String {
    let (task, culprit) = (name(&pattern.who), pattern.culprit.as_deref().unwrap_or_default());
    let cost =
        format!("{} ({} of the time)", time.spelled(pattern.ticks), share(pattern.ticks, duration));
    let (times, span) = (pattern.count.unwrap_or(0), pattern.span.unwrap_or(0));
    let burst = format!("{} times in {}", count(times), time.spelled(span));
    let busy = if pattern.ticks == 0 {
        String::new()
    } else {
        format!(", and took {} of that time", share(pattern.ticks.min(span), span))
    };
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
            "Interrupt storm: {culprit} came to CPU {} {burst}{busy}. Check its device, or move it to another CPU.",
            pattern.cpu.unwrap_or(0)
        ),
        PatternKind::ExitStorm => format!(
            "Exit storm: {task} exited for {culprit} {burst}{busy}. The guest may be polling."
        ),
        PatternKind::PriorityInversion => format!(
            "Priority inversion: {task} waited for {}, which the less urgent {culprit} kept from running for {cost}. Let servers inherit their clients' priority.",
            pattern.via.join(", and that for ")
        ),
    }
}
