//! The first lines of the answer: the verdict, its cause or its limits, and what to do.

use hvtrace_engine::Duration;
use hvtrace_model::counted;

use crate::figures::{Time, share};
use crate::why::rows::{BlindSpot, PatternKind, Report, Verdict};

/// What the headline needs besides the report.
pub(in crate::why) struct Context<'a> {
    /// What guests lost in alarms to causes in the guest, and on the host.
    pub sides: Option<[Duration; 2]>,
    /// The command that would record all that `why` can use.
    pub recording: Option<&'a str>,
}

pub(in crate::why) fn headline(report: &Report, context: &Context<'_>) -> Vec<String> {
    match report.verdict {
        Verdict::Alarm => alarm(report, context),
        Verdict::CannotTell => cannot_tell(report, context),
        Verdict::NoAlarm => no_alarm(report, context),
    }
}

fn alarm(report: &Report, context: &Context<'_>) -> Vec<String> {
    let time = Time::at(report.hz);
    let alarming: Vec<_> = report.patterns.iter().filter(|pattern| pattern.alarm).collect();
    let delays = report.alarms - alarming.len() as u64;
    let mut found = Vec::new();
    if let Some(threshold) = report.threshold.filter(|_| delays > 0) {
        found.push(format!("{} of {} or more", counted(delays, "delay"), time.spelled(threshold)));
    }
    if !alarming.is_empty() {
        found.push(counted(alarming.len() as u64, "known pattern"));
    }
    let mut verdict =
        format!("Alarm: {} in {}.", found.join(" and "), time.spelled(report.duration));
    if let Some([guest, host]) = context.sides {
        let [guest, host] = [guest, host].map(|side| share(side.ticks(), (guest + host).ticks()));
        verdict += &format!(
            " Of the time lost inside the VM, the guest took {guest} and the host {host}."
        );
    }
    if let Some(spot) = report.blind_spots.iter().find(|spot| spot.is_grave) {
        verdict += &format!(" The trace cannot show {}.", spot.subject);
    }

    let mut lines = vec![verdict];
    let stopped = alarming.iter().find(|pattern| pattern.kind == PatternKind::Stopped);
    match (stopped, report.findings.first(), alarming.first()) {
        (Some(pattern), ..) | (None, None, Some(pattern)) => lines.push(pattern.text.clone()),
        (None, Some(finding), _) => {
            lines.push(format!("Biggest cause: {}", finding.text));
            lines.extend(finding.advice.clone());
        }
        (None, None, None) => {
            if let Some(delay) = report.delays.iter().find(|delay| delay.alarm) {
                let most = super::cause_lines(delay).into_iter().next();
                let cause =
                    most.map(|line| format!(", mostly while {}", line.text)).unwrap_or_default();
                lines.push(format!("Worst: {}{cause}.", delay.text));
            }
        }
    }
    lines
}

fn cannot_tell(report: &Report, context: &Context<'_>) -> Vec<String> {
    let within = Time::at(report.hz).spelled(report.duration);
    if let Some(spot) = report.blind_spots.iter().find(|spot| spot.kind == BlindSpot::FILTERS) {
        return vec![format!("Cannot tell: the trace has no {}.", spot.subject)];
    }
    if report.threshold.is_none() {
        return vec![format!(
            "Cannot tell: no delay was judged in {within}, because the trace has no clock rate."
        )];
    }
    let grave = report.blind_spots.iter().filter(|spot| spot.is_grave);
    let subjects: Vec<_> = grave.clone().map(|spot| spot.subject).collect();
    let mut lines = vec![format!(
        "Cannot tell: nothing seen in {within} is an alarm, but the trace cannot show {}.",
        subjects.join(", or ")
    )];
    lines.extend(grave.take(1).map(|spot| spot.text.clone()));
    lines.extend(how_to_record(context));
    lines
}

fn no_alarm(report: &Report, context: &Context<'_>) -> Vec<String> {
    let time = Time::at(report.hz);
    let within = time.spelled(report.duration);
    let threshold = report.threshold.unwrap_or(0);
    let limit = time.spelled(threshold);
    let mut lines = vec![if report.kinds.is_empty() {
        format!("No delay found in {within}.")
    } else if report.kinds.iter().any(|row| row.time.max >= threshold) {
        format!("No alarm in {within}: in each delay of {limit} or more, the other side slept.")
    } else {
        format!("No alarm in {within}: no delay reaches {limit}.")
    }];
    if !report.blind_spots.is_empty() {
        let subjects: Vec<_> = report.blind_spots.iter().map(|spot| spot.subject).collect();
        lines.push(format!("The trace could not have shown: {}.", subjects.join("; ")));
        lines.extend(how_to_record(context));
    }
    lines
}

fn how_to_record(context: &Context<'_>) -> Option<String> {
    context.recording.map(|command| format!("To see the rest, record again: {command}"))
}
