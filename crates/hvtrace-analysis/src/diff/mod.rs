//! What changed between two traces: shares, rates and latencies, whatever their lengths.
//!
//! A difference is a change only if it is larger than chance and than the caller's floor. For
//! shares and rates, chance is judged by how much each run varies over its own length; for a
//! percentile, by the range of ranks that another sample of that size could give.

mod profile;
mod series;
mod stalls;

pub use profile::Profile;

use hvtrace_model::Ticks;
use serde::Serialize;

use crate::summary::Caveat;
use crate::{DelayKind, Histogram};
use profile::{Measured, Metric, Metrics, Owner};
use series::{ERRORS, Estimate};

/// With fewer events than this, a sample is small. A p99 needs ten times as many.
const ENOUGH: u64 = 50;
/// A share must move by this much of a CPU, however large the ratio.
const LEAST_SHARE: f64 = 0.01;

/// What a [`Change`] measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// For the host, of all CPUs' time; for a VM, of one CPU's. 1 is the whole.
    Share,
    /// A second; or a billion ticks, without a clock rate.
    Rate,
    /// In ticks of the first trace's clock.
    P50,
    /// As `P50`.
    P99,
    /// The fraction of durations that exceed [`Change::longer_than`]. Listed only if it differs.
    Stalls,
}

/// How far a difference can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Larger than chance and than the floor.
    Changed,
    /// It looks changed, but rests on few events.
    SmallSample,
    /// Within chance, or under the floor.
    Same,
}

/// One quantity in both traces.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Change {
    pub status: Status,
    /// The VM or process; `None` for the host as a whole.
    pub owner: Option<String>,
    /// The owner's id in the second trace, or else in the first.
    pub vm: Option<u32>,
    pub metric: String,
    pub measure: Measure,
    /// For stalls, the duration that makes one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longer_than: Option<f64>,
    pub before: f64,
    pub after: f64,
    /// `after / before - 1`; `None` if `before` is 0.
    pub change: Option<f64>,
    pub samples_before: u64,
    pub samples_after: u64,
}

/// The comparison of two traces.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Report {
    /// The first trace's rate: all times are in its ticks.
    pub hz: Option<u64>,
    pub duration_before: Ticks,
    pub duration_after: Ticks,
    /// The least relative difference that counts.
    #[serde(rename = "min_change")]
    pub floor: f64,
    /// Every quantity, by status, and largest difference first.
    pub changes: Vec<Change>,
    pub caveats: Vec<Caveat>,
}

/// One trace has a clock rate and the other has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "only one of the traces has a clock rate, so their times cannot be compared: give the other's with --hz"
)]
pub struct OneRate;

struct Comparison<'a> {
    sides: [&'a Profile; 2],
    floor: f64,
    changes: Vec<Change>,
}

/// Compares two traces. Differences under `floor`, such as 0.1 for 10%, are not changes.
pub fn compare(before: &Profile, after: &Profile, floor: f64) -> Result<Report, OneRate> {
    if before.hz.is_some() != after.hz.is_some() {
        return Err(OneRate);
    }
    let mut comparison = Comparison { sides: [before, after], floor, changes: Vec::new() };
    comparison.metrics(None, [&before.host, &after.host]);
    let (nothing, mut caveats) = (Metrics::new(), Vec::new());
    let pairs = pair_owners(before, after);
    let owners: Vec<_> = pairs.iter().filter_map(|pair| pair[1].or(pair[0])).collect();
    for pair in pairs {
        let metrics = [(before, pair[0]), (after, pair[1])]
            .map(|(side, owner)| owner.map_or(&nothing, |it| &side.owners[it]));
        let named =
            pair[1].or(pair[0]).map(|it| Owner { name: Some(distinct_label(it, &owners)), ..*it });
        comparison.metrics(named.as_ref(), metrics);
        if let [Some(old), Some(new)] = pair
            && old.name.is_none()
            && old.id != new.id
        {
            caveats.push(Caveat {
                kind: "paired_by_order",
                text: format!("{} is taken to be what was {}.", label(new), label(old)),
            });
        }
    }
    if before.has_holes || after.has_holes {
        let text = "Events are missing from a trace, so its rates and shares are too low.".into();
        caveats.push(Caveat { kind: "lost_events", text });
    }
    if before.hz.is_none() {
        let text = "The traces have no clock rate, and are taken to have the same. For seconds, pass --hz.".into();
        caveats.push(Caveat { kind: "no_clock_rate", text });
    }
    let duration_after = (after.duration as f64 * comparison.tick(1)).round() as Ticks;
    let size =
        |it: &Change| (it.after - it.before).abs() / it.after.max(it.before).max(f64::MIN_POSITIVE);
    let weight = |it: &Change| it.samples_before.max(it.samples_after);
    let mut changes = comparison.changes;
    changes.sort_by(|a, b| {
        a.status.cmp(&b.status).then(size(b).total_cmp(&size(a))).then(weight(b).cmp(&weight(a)))
    });
    Ok(Report {
        hz: before.hz,
        duration_before: before.duration,
        duration_after,
        floor,
        changes,
        caveats,
    })
}

/// Pairs owners that are equal; then by name; then unnamed VMs in order, if as many are left on
/// each side, since a VM that is restarted gets a new id.
fn pair_owners<'a>(before: &'a Profile, after: &'a Profile) -> Vec<[Option<&'a Owner>; 2]> {
    let (mut old, mut new): (Vec<_>, Vec<_>) =
        (before.owners.keys().collect(), after.owners.keys().collect());
    let mut pairs = Vec::new();
    for round in 0..3 {
        let unnamed =
            |owners: &[&Owner]| owners.iter().filter(|it| it.is_vm && it.name.is_none()).count();
        let in_order = unnamed(&old) == unnamed(&new);
        old.retain(|&ours| {
            let alike = |theirs: &Owner| (ours.is_vm, &ours.name) == (theirs.is_vm, &theirs.name);
            let found = match round {
                0 => new.binary_search(&ours).ok(),
                1 => new.iter().position(|theirs| ours.name.is_some() && alike(theirs)),
                _ => new.iter().position(|theirs| in_order && ours.is_vm && alike(theirs)),
            };
            pairs.extend(found.map(|index| [Some(ours), Some(new.remove(index))]));
            found.is_none()
        });
    }
    pairs.extend(old.into_iter().map(|owner| [Some(owner), None]));
    pairs.extend(new.into_iter().map(|owner| [None, Some(owner)]));
    pairs
}

fn label(owner: &Owner) -> String {
    let noun = if owner.is_vm { "VM" } else { "process" };
    let by_id =
        || owner.id.map_or_else(|| format!("an unnamed {noun}"), |id| format!("{noun} {id}"));
    owner.name.clone().unwrap_or_else(by_id)
}

/// A VM shares its name with its VMM's other threads, and perhaps with another VM.
fn distinct_label(owner: &Owner, all: &[&Owner]) -> String {
    let is_namesake =
        |other: &&Owner| other.is_vm && owner.name.is_some() && other.name == owner.name;
    match (owner.is_vm, owner.id, all.iter().copied().filter(is_namesake).count()) {
        (false, _, 1..) => format!("threads of {}", label(owner)),
        (true, Some(id), 2..) => format!("VM {id} {}", label(owner)),
        _ => label(owner),
    }
}

fn percentile(durations: &Histogram, fraction: f64, tick: f64) -> Estimate {
    let margin = ERRORS * (fraction * (1.0 - fraction) / durations.count() as f64).sqrt();
    let at = |fraction: f64| durations.percentile(fraction.clamp(0.0, 1.0)) as f64 * tick;
    Estimate {
        value: at(fraction),
        low: at(fraction - margin),
        high: at(fraction + margin),
        samples: durations.count(),
    }
}

impl Comparison<'_> {
    /// One of a side's ticks, in ticks of the first.
    fn tick(&self, side: usize) -> f64 {
        self.sides[0]
            .hz
            .zip(self.sides[side].hz)
            .map_or(1.0, |(first, own)| first as f64 / own as f64)
    }

    fn metrics(&mut self, owner: Option<&Owner>, metrics: [&Metrics; 2]) {
        let (nothing, all) = (Measured::default(), metrics.iter().flat_map(|side| side.keys()));
        for metric in all.collect::<std::collections::BTreeSet<_>>() {
            let both = metrics.map(|side| side.get(metric).unwrap_or(&nothing));
            let (name, measure) = describe(metric);
            let amounts = [0, 1].map(|side| {
                let profile = self.sides[side];
                let scale = match metric {
                    Metric::Usage(_) => 1.0 / profile.cpus.max(1) as f64,
                    _ if measure == Measure::Share => 1.0,
                    _ => profile.hz.unwrap_or(1_000_000_000) as f64,
                };
                both[side].series.estimate(profile.duration, scale)
            });
            self.add(owner, &name, measure, amounts);
            if both.iter().all(|side| side.durations.count() > 0) {
                for (measure, fraction) in [(Measure::P50, 0.5), (Measure::P99, 0.99)] {
                    self.add(
                        owner,
                        &name,
                        measure,
                        [0, 1].map(|side| {
                            percentile(&both[side].durations, fraction, self.tick(side))
                        }),
                    );
                }
                let has_moved =
                    self.changes.iter().rev().take(2).any(|it| it.status == Status::Changed);
                let sides = [0, 1].map(|side| (&both[side].durations, self.tick(side)));
                if let Some(found) = stalls::compare(sides, self.floor).filter(|_| !has_moved) {
                    let change =
                        Change::new(found.status, owner, &name, Measure::Stalls, found.fractions);
                    self.changes.push(Change { longer_than: Some(found.limit), ..change });
                }
            }
        }
    }

    fn add(
        &mut self,
        owner: Option<&Owner>,
        metric: &str,
        measure: Measure,
        [before, after]: [Estimate; 2],
    ) {
        let difference = (after.value - before.value).abs();
        let differs = (after.low > before.high || after.high < before.low)
            && difference >= self.floor * before.value
            && (measure != Measure::Share || difference >= LEAST_SHARE);
        let is_small = match measure {
            // One long span is as good as many short ones.
            Measure::Share | Measure::Stalls => false,
            Measure::Rate => before.samples.max(after.samples) < ENOUGH,
            Measure::P50 => before.samples.min(after.samples) < ENOUGH,
            Measure::P99 => before.samples.min(after.samples) < 10 * ENOUGH,
        };
        let status = match (differs, is_small) {
            (false, _) => Status::Same,
            (true, true) => Status::SmallSample,
            (true, false) => Status::Changed,
        };
        self.changes.push(Change::new(status, owner, metric, measure, [before, after]));
    }
}

impl Change {
    fn new(
        status: Status,
        owner: Option<&Owner>,
        metric: &str,
        measure: Measure,
        [before, after]: [Estimate; 2],
    ) -> Self {
        Self {
            status,
            longer_than: None,
            owner: owner.map(label),
            vm: owner.and_then(|owner| owner.id),
            metric: metric.into(),
            measure,
            before: before.value,
            after: after.value,
            change: (before.value > 0.0).then(|| after.value / before.value - 1.0),
            samples_before: before.samples,
            samples_after: after.samples,
        }
    }
}

fn describe(metric: &Metric<String>) -> (String, Measure) {
    match metric {
        Metric::Usage(usage) => (
            ["guest", "hypervisor", "host", "idle", "unknown"][usize::from(*usage)].into(),
            Measure::Share,
        ),
        Metric::Running => ("running".into(), Measure::Share),
        Metric::Runnable => ("runnable".into(), Measure::Share),
        Metric::Condition(kind) => (format!("time {}", kind.words()), Measure::Share),
        Metric::Switches => ("context switch".into(), Measure::Rate),
        Metric::Irq(name) => (format!("interrupt {name}"), Measure::Rate),
        Metric::Call(name) => (name.clone(), Measure::Rate),
        Metric::Exit(reason) => (
            reason.as_ref().map_or("exit".into(), |reason| format!("exit {reason}")),
            Measure::Rate,
        ),
        Metric::Delay(kind) => (DelayKind::name(*kind).into(), Measure::Rate),
    }
}
