//! The answer as users and scripts see it. Field names are JSON keys; times are ticks.

#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::ops::Range;

use hvtrace_engine::DelayKind;
use hvtrace_model::Ticks;
use serde::Serialize;

use super::cause::{CauseKind, Side};
use crate::summary::Caveat;
use crate::who::Who;
use crate::{Distribution, Histogram};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub hz: Option<u64>,
    /// The time of the trace's first event.
    pub first: Ticks,
    /// Of the part of the trace that is reported on.
    pub duration: Ticks,
    /// The least delay that is an alarm; `None` if none was given and the trace has no rate.
    pub threshold: Option<Ticks>,
    /// The least share of the time that a pattern must cost to be an alarm.
    #[serde(rename = "pattern_threshold")]
    pub pattern_share: f64,
    pub verdict: Verdict,
    /// The verdict, its cause or its limits, and what to do: the lines to put in a ticket.
    pub headline: Vec<String>,
    /// How many delays and patterns are alarms.
    pub alarms: u64,
    /// The row of the ranking that leads the first finding.
    pub main_cause: Option<BlameRow>,
    /// The alarms, folded by VM and cause, greatest first.
    pub findings: Vec<Finding>,
    /// The worst, longest first.
    pub delays: Vec<DelayRow>,
    /// Who delays whom over the whole trace, most first.
    pub ranking: Vec<BlameRow>,
    pub patterns: Vec<Pattern>,
    /// All delays, by kind.
    pub kinds: Vec<KindRow>,
    /// What the trace could not have shown, gravest first.
    pub blind_spots: Vec<BlindSpot>,
    pub caveats: Vec<Caveat>,
    /// By VM id, if [`super::Question::vm_totals`] is set.
    #[serde(skip)]
    pub vms: BTreeMap<u32, VmTotals>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The trace proves that something was late.
    Alarm,
    /// Nothing that the trace could show was late.
    NoAlarm,
    /// It shows no alarm, but lacks what is needed to rule one out.
    CannotTell,
}

/// The alarms of one VM, or of one task outside any VM, that have one cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// The task that lost most, and that cause's row in the ranking.
    #[serde(flatten)]
    pub row: BlameRow,
    /// How many tasks lost time to it.
    pub tasks: usize,
    /// In how many alarms it had a part, and the time that it took in them.
    pub count: u64,
    pub ticks: Ticks,
    #[serde(rename = "worst")]
    pub worst_case: WorstCase,
    pub text: String,
    /// What to look at or change, where the evidence supports any.
    pub advice: Option<String>,
}

/// The delay in which a cause took most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct WorstCase {
    pub start: Ticks,
    pub end: Ticks,
    /// The cause's part of it.
    pub ticks: Ticks,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DelayRow {
    pub kind: DelayKind,
    #[serde(flatten)]
    pub who: Who,
    pub start: Ticks,
    /// Later than `start + duration` only for an exit that left its CPU.
    pub end: Ticks,
    pub duration: Ticks,
    pub cpu: Option<u32>,
    /// The exit, the interrupt, the disk or the server that it is about.
    pub subject: Option<String>,
    /// If not, a gap or the end of the trace cut it short.
    pub finished: bool,
    /// No event marked its start and its end. It was worked out from others.
    pub inferred: bool,
    pub alarm: bool,
    /// What happened, as a sentence without its full stop.
    pub text: String,
    /// They add up to `duration`. A task's come together, and the greatest culprit's first.
    pub causes: Vec<CauseRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CauseRow {
    pub kind: CauseKind,
    /// The task that ran, the exit's reason, the device, the interrupt, the control group, the
    /// disk, or what was slept on.
    pub name: String,
    /// The task that ran, exited, slept or was held back.
    #[serde(flatten)]
    pub who: Who,
    pub irq: Option<u32>,
    pub ticks: Ticks,
    /// No event says so. It was worked out from others.
    pub inferred: bool,
    pub side: Side,
    /// The tasks that were waited for on the way to this cause, nearest first.
    pub via: Vec<Who>,
    /// What went on, as a clause that can follow "while".
    pub text: String,
}

/// The time that one task lost to one cause. Another task's exits count as that task.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BlameRow {
    #[serde(flatten)]
    pub who: Who,
    pub cause: CauseRow,
    /// The delay, or the interrupt, in which it lost most. Without
    /// [`super::Question::worst_cases`], only an alarm is known.
    #[serde(skip)]
    pub worst: Option<Range<Ticks>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct KindRow {
    pub kind: DelayKind,
    #[serde(flatten)]
    pub time: Distribution,
    pub alarms: u64,
}

/// Which fault a [`Pattern`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PatternKind {
    /// A task that often sleeps waited behind one, of another VM or process, that hardly ever does.
    NoisyNeighbour,
    /// A task waited for a CPU while another CPU was idle.
    IdleCpu,
    /// A vCPU waited for a CPU that another vCPU of its VM held.
    StackedVcpus,
    /// One interrupt came in bursts.
    InterruptStorm,
    /// A vCPU exited from one place over and over, as a polling loop does.
    ExitStorm,
    /// A task waited for one that a less urgent task kept from running.
    PriorityInversion,
    /// A guest's thread slept until another woke it, whose vCPU had meanwhile waited for a CPU.
    PreemptedWaker,
    /// One instruction faulted at one address over and over.
    FaultLoop,
    /// Every interrupt found a guest at the same instruction.
    OneAddress,
    /// An error stopped a vCPU for good.
    Stopped,
}

/// A fault that operators know by name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pattern {
    pub kind: PatternKind,
    pub alarm: bool,
    /// The task that suffers.
    #[serde(flatten)]
    pub who: Who,
    /// The task, interrupt, exit or error to blame.
    pub culprit: Option<String>,
    /// The tasks waited for, in an inversion; or the waker that was preempted.
    pub via: Vec<String>,
    pub cpu: Option<u32>,
    /// The time that it cost.
    pub ticks: Ticks,
    /// How many waits, interrupts or exits make it up, where they are counted.
    pub count: Option<u64>,
    /// How long a storm lasted.
    pub span: Option<Ticks>,
    /// Where to look: the start of the worst case, or of the storm.
    pub start: Option<Ticks>,
    /// The worst delay. A storm has none, and some need [`super::Question::worst_cases`].
    #[serde(skip)]
    pub worst: Option<Range<Ticks>>,
    /// The evidence and what to do, in sentences.
    pub text: String,
}

/// Something that the trace could not have shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BlindSpot {
    /// A stable name for scripts.
    pub kind: &'static str,
    /// What is missing, and how to record it.
    pub text: String,
    /// A few words for what is not seen.
    #[serde(skip)]
    pub subject: &'static str,
    /// It could hide an alarm of the commonest kinds, so "no alarm" would mean little.
    #[serde(skip)]
    pub is_grave: bool,
}

/// All that one VM's vCPUs and workers lost.
#[derive(Clone, Debug, Default)]
pub struct VmTotals {
    pub lost: BTreeMap<CauseKind, Ticks>,
    pub delays: BTreeMap<DelayKind, Histogram>,
}

impl PartialEq for VmTotals {
    fn eq(&self, other: &Self) -> bool {
        let figures = |totals: &Self| -> Vec<_> {
            totals.delays.iter().map(|(&kind, all)| (kind, all.distribution())).collect()
        };
        self.lost == other.lost && figures(self) == figures(other)
    }
}
