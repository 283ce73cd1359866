//! What a summary cannot tell, said in plain words with the remedy.

use hvtrace_model::{Selector, TaskKind, Topic, Totals, Trace, counted, listed};
use serde::Serialize;

use super::Report;
use crate::Machine;

/// One limit of a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Caveat {
    /// A stable name for scripts.
    pub kind: &'static str,
    /// A sentence or two for people.
    pub text: String,
}

pub(super) fn find(
    trace: &Trace,
    selector: &Selector,
    machine: &Machine,
    totals: &Totals,
    report: &Report,
) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    let mut say = |kind, text: String| caveats.push(Caveat { kind, text });
    let remedy = |topic| {
        trace.how_to_enable(topic).map_or(String::new(), |how| format!(" To see them, {how}."))
    };

    if report.duration == 0 && !selector.window.is_all() {
        say("empty_span", "--from and --until select none of the trace's time.".into());
    }
    if report.gaps > 0 {
        let at_least = if totals.sum(|tally| tally.unsized_losses) > 0 { "At least " } else { "" };
        let (lost, gaps) = (report.lost.saturating_sub(report.lost_before), report.gaps);
        let size = if lost > 0 {
            format!("{at_least}{}", counted(lost, "event"))
        } else {
            "Events".into()
        };
        let (verb, places) = (if lost == 1 { "was" } else { "were" }, counted(gaps, "gap"));
        say(
            "lost_events",
            format!(
                "{size} {verb} lost in {places}. The time that they hide is unknown, and counts are lower bounds. Record with larger buffers or fewer events."
            ),
        );
    }
    if let Some(how) = trace
        .how_to_enable(Topic::Scheduling)
        .filter(|_| !machine.records(Topic::Scheduling) && !report.exits.is_empty())
    {
        say(
            "no_switches",
            format!(
                "No event says when a vCPU leaves its CPU, so the time of exits, and the hypervisor's, includes any sleep, idling and other tasks' work. To tell them apart, {how}."
            ),
        );
    }
    if let Some(how) = trace.how_to_enable(Topic::Exits).filter(|_| machine.lacks_entries()) {
        let text = format!(
            "The trace has exits but no entries, so exits are counted and not timed. To time them, {how}."
        );
        say("only_exits", text);
    }
    if let Some(first) = report.vcpus.iter().find(|row| row.partly_seen) {
        let others = report.vcpus.iter().filter(|row| row.partly_seen).count() as u64 - 1;
        let others = if others > 0 {
            format!(" and {}", counted(others, "other task"))
        } else {
            String::new()
        };
        say(
            "partly_seen",
            format!(
                "Some CPUs seem not to be traced: what looks like a wait of {}{others} may be work elsewhere. Trace every CPU to judge waits.",
                first.label
            ),
        );
    }
    if report.lost_before > 0 {
        say(
            "lost_before",
            format!(
                "The loss of {} before the trace begins takes nothing from it.",
                counted(report.lost_before, "event")
            ),
        );
    }
    if machine.contradictions() > 0 {
        say(
            "missing_records",
            format!(
                "Records are missing in {} outside any known loss, as when only some CPUs or events are traced. The time before each is unknown.",
                counted(machine.contradictions(), "place")
            ),
        );
    }
    let backward = totals.sum(|tally| tally.backward_steps);
    if backward > 0 {
        say(
            "backward_time",
            format!(
                "Time steps back on a CPU at {}; each counts as happening at the time of the one before.",
                counted(backward, "event")
            ),
        );
    }

    let named_tasks = || machine.tasks().filter(|(_, task)| task.key.is_some());
    if report.events > 0 && named_tasks().all(|(id, _)| machine.last_lane(id).is_none()) {
        let text = match trace.how_to_enable(Topic::Scheduling) {
            Some(how) => format!("No event says who runs. To see VMs and their states, {how}."),
            None => "No event of this trace says who runs, so it has no run states.".into(),
        };
        say("no_scheduling", text);
    } else if selector.is_all()
        && !report.vcpus.is_empty()
        && report.vcpus.iter().all(|row| row.states.runnable == 0 && row.wake_latency.count == 0)
        && report.context_switches.count > 0
    {
        say(
            "no_wakeups",
            format!(
                "No task is seen waiting for a CPU: the trace may lack wake-ups.{}",
                remedy(Topic::Wakeups)
            ),
        );
    }

    let mut undivided: Vec<_> = named_tasks()
        .filter(|(id, task)| {
            task.kind == TaskKind::Vcpu
                && machine.last_lane(*id).is_some()
                && !machine.has_entries(*id)
                && machine.is_in(*id, &selector.vms)
        })
        .filter_map(|(id, _)| Some(machine.group(id)?.id))
        .collect();
    undivided.sort_unstable();
    undivided.dedup();
    if !undivided.is_empty() {
        let remedy = match trace.how_to_enable(Topic::Exits) {
            Some(how) if machine.tasks().all(|(id, _)| !machine.has_entries(id)) => {
                format!(" For other kinds of guest, {how}.")
            }
            _ => String::new(),
        };
        say(
            "no_entries",
            format!(
                "No guest entry or exit is logged for VM {}, as is so for paravirtual guests: the hypervisor's work for them counts as guest time.{remedy}",
                listed(undivided)
            ),
        );
    }
    if report.hz.is_none() && report.events > 0 {
        say("no_clock_rate", "The trace does not say how fast its clock runs, so times are in ticks. For seconds, pass --hz, such as --hz 2.4GHz.".into());
    }
    caveats
}
