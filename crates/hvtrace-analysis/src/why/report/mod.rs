//! Builds the report, once the whole trace has shown whose delays count and which stand.

mod blind_spots;
mod caveats;
mod findings;
mod names;
mod patterns;
mod ranking;

use std::collections::BTreeMap;

use foldhash::HashSet;
use hvtrace_engine::{Audience, Delay, DelayKind, Duration, Machine, Proviso, TaskId};
use hvtrace_model::{Totals, Trace};

use super::handlers::Handlers;
use super::history::History;
use super::inversions::Inversions;
use super::ledger::Ledger;
use super::placement::Placement;
use super::question::Question;
use super::rows::{KindRow, Report, Verdict, VmTotals};
use super::storms::Storms;
use super::wakers::Wakers;
use super::words;
use super::worst::{Tally, Undecided, Worst};
use names::Names;
use ranking::Ranking;

/// What the pass over the trace has gathered.
pub(super) struct Gathered<'a> {
    pub question: &'a Question,
    pub threshold: Option<Duration>,
    pub history: &'a History,
    pub handlers: &'a Handlers,
    pub ledger: &'a Ledger,
    pub worst: &'a Worst,
    pub placement: &'a Placement,
    pub inversions: &'a Inversions,
    pub storms: &'a Storms,
    pub wakers: &'a Wakers,
    pub correspondents: &'a HashSet<TaskId>,
    pub loose_ends: &'a [Delay],
    pub occurring: [bool; DelayKind::ALL.len()],
    /// A vCPU that ended in a long exit.
    pub long_shutdown: Option<TaskId>,
}

/// All that the parts of the report are made from.
struct Reporter<'a> {
    gathered: &'a Gathered<'a>,
    trace: &'a Trace,
    machine: &'a Machine,
    audience: Audience,
    names: Names<'a>,
    /// Of the part of the trace that is reported on.
    duration: Duration,
}

pub(super) fn build(
    gathered: &Gathered<'_>,
    trace: &Trace,
    machine: &Machine,
    totals: &Totals,
) -> Report {
    let question = gathered.question;
    let reporter = Reporter {
        gathered,
        trace,
        machine,
        audience: Audience::new(machine, |task| question.chooses(machine, task)),
        names: Names::new(
            trace,
            machine,
            gathered.history.holds(),
            gathered.handlers,
            gathered.storms,
        ),
        duration: machine.period_in(question.selector.window).length(),
    };
    let ranking = reporter.ranking();
    let kinds = reporter.kinds();
    let patterns = reporter.patterns(&ranking);
    let findings = reporter.findings(&ranking);
    let blind_spots = reporter.blind_spots(totals);

    let kept =
        gathered.worst.explanations(|delay| reporter.counts(delay.task, delay.kind, delay.proviso));
    let delays = kept
        .into_iter()
        .map(|kept| reporter.names.delay_row(&kept.explanation, reporter.is_long(kept.avoidable)));
    let alarming_delays: u64 = kinds.iter().map(|row| row.alarms).sum();
    let alarms = alarming_delays + patterns.iter().filter(|pattern| pattern.alarm).count() as u64;
    let verdict = if alarms > 0 {
        Verdict::Alarm
    } else if blind_spots.iter().any(|spot| spot.is_grave) {
        Verdict::CannotTell
    } else {
        Verdict::NoAlarm
    };
    let mut report = Report {
        hz: trace.clock.hz,
        first: machine.start().ticks(),
        duration: reporter.duration.ticks(),
        threshold: gathered.threshold.map(Duration::ticks),
        pattern_share: question.pattern_share,
        verdict,
        headline: Vec::new(),
        alarms,
        main_cause: findings.first().map(|finding| finding.row.clone()),
        findings,
        delays: delays.collect(),
        ranking: reporter.ranking_rows(&ranking),
        patterns,
        kinds,
        blind_spots,
        caveats: reporter.caveats(totals),
        vms: if question.vm_totals { reporter.vm_totals(&ranking) } else { BTreeMap::new() },
    };
    let context = words::Context {
        sides: reporter.guests_lost_time(&ranking),
        recording: reporter.names.recording(),
    };
    report.headline = words::headline(&report, &context);
    report
}

impl Reporter<'_> {
    /// Whether a task's delays of one kind and proviso are reported.
    fn counts(&self, task: TaskId, kind: DelayKind, proviso: Option<Proviso>) -> bool {
        self.is_about(task, kind) && self.machine.upholds(task, proviso)
    }

    /// As [`Reporter::counts`], whatever the proviso.
    fn is_about(&self, task: TaskId, kind: DelayKind) -> bool {
        self.gathered.question.chooses(self.machine, task)
            && self.audience.counts(self.machine, task, kind)
    }

    fn is_long(&self, duration: Duration) -> bool {
        self.gathered.threshold.is_some_and(|threshold| duration >= threshold)
    }

    fn counted_tallies(&self) -> impl Iterator<Item = (Undecided, &Tally)> {
        self.gathered
            .worst
            .undecided()
            .filter(|(key, _)| self.counts(key.task, key.kind, key.proviso))
    }

    /// The delays that would count, if the trace bore out their proviso.
    fn unproven_tallies(&self) -> impl Iterator<Item = (Undecided, &Tally)> {
        self.gathered.worst.undecided().filter(|(key, _)| {
            self.is_about(key.task, key.kind) && !self.machine.upholds(key.task, key.proviso)
        })
    }

    fn kinds(&self) -> Vec<KindRow> {
        let mut by_kind = BTreeMap::<DelayKind, Tally>::new();
        let decided = self.counted_tallies().map(|(key, tally)| (key.kind, tally));
        for (kind, tally) in self.gathered.worst.settled().chain(decided) {
            by_kind.entry(kind).or_default().merge(tally);
        }
        by_kind.retain(|_, tally| tally.durations.count() > 0);
        let rows = by_kind.into_iter();
        rows.map(|(kind, tally)| KindRow {
            kind,
            time: tally.durations.distribution(),
            alarms: tally.alarms,
        })
        .collect()
    }

    fn vm_totals(&self, ranking: &Ranking) -> BTreeMap<u32, VmTotals> {
        let vm_of = |task| {
            let is_vms = self.machine.is_vcpu(task) || self.machine.is_worker(task);
            let owner = self.machine.owner(self.machine.resolve(task)).filter(|_| is_vms)?;
            Some(self.machine.group_by_id(owner).id)
        };
        let mut vms = BTreeMap::<u32, VmTotals>::new();
        for (key, tally) in self.counted_tallies() {
            if let Some(vm) = vm_of(key.task) {
                vms.entry(vm)
                    .or_default()
                    .delays
                    .entry(key.kind)
                    .or_default()
                    .merge(&tally.durations);
            }
        }
        for (pair, time) in ranking.totals() {
            if let Some(vm) = vm_of(pair.victim) {
                let lost = vms.entry(vm).or_default().lost.entry(pair.cause.kind(self.machine));
                *lost.or_default() += time.ticks();
            }
        }
        vms
    }
}
