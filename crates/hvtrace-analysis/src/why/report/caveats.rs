//! Remarks on what the report left out.

use std::collections::BTreeSet;

use hvtrace_engine::{DelayKind, Proviso};
use hvtrace_model::{Topic, Totals};

use super::Reporter;
use crate::summary::Caveat;

fn caveat(kind: &'static str, text: impl Into<String>) -> Caveat {
    Caveat { kind, text: text.into() }
}

impl Reporter<'_> {
    pub(super) fn caveats(&self, totals: &Totals) -> Vec<Caveat> {
        let gathered = self.gathered;
        let mut caveats = Vec::new();
        if totals.sum(|tally| tally.gaps) > 0 || self.machine.contradictions() > 0 {
            let text = "Events are missing from this trace, so worse delays than these may have gone unseen.";
            caveats.push(caveat("lost_events", text));
        }
        if gathered.history.has_refused() || gathered.ledger.is_full() {
            let text = "Too many tasks waited together for every cause to be followed, so some count as unknown. Choose fewer with --vm.";
            caveats.push(caveat("crowded", text));
        }
        caveats.extend(self.untraced_cpus());
        if let Some(vcpu) = gathered.long_shutdown {
            let label = self.machine.label(vcpu);
            let text = format!(
                "{label} ended in a long exit, which looks like a shutdown and is left out."
            );
            caveats.push(caveat("shutdown", text));
        }
        caveats.extend(self.unanswered_messages());
        if !gathered.question.is_narrowed() {
            caveats.extend(self.absent_events());
        }
        if gathered.threshold.is_none() {
            let text = "The trace has no clock rate, so times are in ticks and no delay is an alarm. Pass --hz, such as --hz 2.4GHz, or a --threshold in ticks.";
            caveats.push(caveat("no_clock_rate", text));
        }
        caveats
    }

    fn untraced_cpus(&self) -> Option<Caveat> {
        let unproven =
            self.unproven_tallies().filter(|(key, _)| key.proviso == Some(Proviso::CpusTraced));
        let tasks: BTreeSet<_> = unproven.map(|(key, _)| key.task).collect();
        let first = self.machine.label(*tasks.first()?);
        let others = match tasks.len() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let text = format!(
            "Waits for a CPU are left out for {first}{others}, whose records suggest work on CPUs that were not traced. To see them, record every CPU."
        );
        Some(caveat("untraced_cpus", text))
    }

    fn unanswered_messages(&self) -> Option<Caveat> {
        let mut unanswered: Vec<_> =
            self.gathered.loose_ends.iter().filter(|it| it.is_unanswered()).collect();
        unanswered.retain(|delay| self.is_about(delay.task, delay.kind));
        let oldest = unanswered.iter().min_by_key(|delay| delay.period.start)?;
        let client = self.machine.label(oldest.task);
        let server =
            oldest.peer.map_or(String::new(), |peer| format!(" to {}", self.machine.label(peer)));
        let others = match unanswered.len() - 1 {
            0 => String::new(),
            more => format!(", nor did {more} more"),
        };
        let text = format!(
            "A message from {client}{server} got no reply before the trace ended{others}. While its server sleeps, that may be a long poll, and is no alarm."
        );
        Some(caveat("unanswered_messages", text))
    }

    /// A remark for each kind of event of which the trace has none.
    fn absent_events(&self) -> impl Iterator<Item = Caveat> {
        let has = |kind: DelayKind| self.gathered.occurring[kind as usize];
        let all = [
            (has(DelayKind::WakeLatency), Topic::Wakeups, "no_wakeups", "wake-up"),
            (has(DelayKind::LongExit), Topic::Exits, "no_exits", "guest exit"),
            (
                has(DelayKind::InterruptLatency),
                Topic::VirtualInterrupts,
                "no_virtual_interrupts",
                "virtual interrupt",
            ),
            (has(DelayKind::MessageRoundTrip), Topic::Messages, "no_messages", "message"),
            (
                self.gathered.history.has_timed_irqs(),
                Topic::Interrupts,
                "no_interrupts",
                "timed physical interrupt",
            ),
        ];
        let absent = all.into_iter().filter(|&(is_present, ..)| !is_present);
        absent.filter_map(|(_, topic, kind, noun)| match self.trace.how_to_enable(topic) {
            Some(how) => {
                Some(caveat(kind, format!("The trace has no {noun}. To see them, {how}.")))
            }
            None if topic == Topic::Wakeups => Some(caveat(
                kind,
                "This source logs no wake-ups, so waits for a CPU cannot be seen.",
            )),
            None => None,
        })
    }
}
