//! Finds how a guest's clock relates to its host's, from the events alone.
//!
//! A guest logs only between an entry and an exit of its vCPU. So the right line puts none of its
//! events in an absence, the time from an exit to the next entry:
//!
//! ```text
//! host    ──┤ absent ├────┤  absent  ├──┤ absent ├───
//! guest   ••          • ••            •           ••      fits
//! guest      ••          • ••            •           ••   does not
//! ```
//!
//! A line is accepted only if it is the one such line. To guard against luck, it is searched for
//! with half of the absences, and must then fit the other half too.

mod evidence;
mod line;
mod trial;

use std::ops::{ControlFlow, Range};

pub(super) use evidence::{Evidence, Pair, Score};
pub(super) use line::Line;
use line::Region;
pub(super) use trial::Budget;
use trial::{Exhausted, Known, Strictness, Trial};

// Durations are in seconds.

/// Lines that agree to within this are one answer. An answer that is less sure is refused.
const TOLERANCE: f64 = 1e-3;
/// Nothing finer is looked for.
const FINEST: f64 = 50e-9;
/// How far inside an absence an event may seem to lie: with exact times; with a text's
/// microseconds; and where the host emulates the guest's clock, or NTP bends it.
const SLACKS: [f64; 3] = [2.0 * FINEST, 2e-6, 20e-6];
/// How far the clocks' rates may be from what is stated: for one counter; for two calibrations of
/// one; and for a rate that a user has rounded.
const DRIFTS: [f64; 3] = [0.0, 200e-6, 5e-3];
/// The search uses only this much time on each side of the overlap's middle. Its cost grows with
/// that, since a small drift adds up.
const REACH: f64 = 5.0;
/// Beyond that reach, the clocks may stray from a straight line by this fraction of the time.
const WANDER: f64 = 2e-6;

/// A line that fits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fit {
    pub line: Line,
    /// How far inside an absence it leaves some event. 0 for a perfect fit.
    pub slack: f64,
    /// Every line that fits as well is within this of it.
    pub bound: f64,
}

/// Why no line is accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Misfit {
    /// None fits.
    NoLine,
    /// Several do, or one that might do so by luck.
    Ambiguous,
}

impl From<Exhausted> for Misfit {
    fn from(_: Exhausted) -> Self {
        Self::Ambiguous
    }
}

/// Fits lines to one guest and one VM.
pub(super) struct Fitter<'a> {
    pub evidence: &'a Evidence<'a>,
    /// The host's ticks in a second.
    pub hz: f64,
    /// Both clocks seem to be one counter, so that only the offset is likely to be unknown.
    pub is_one_counter: bool,
    pub budget: &'a Budget,
}

/// What a search of all offsets found.
enum Found {
    Nothing,
    /// Only lines that might fit by luck.
    Unconvincing,
    One(Line),
    Several,
}

impl Fitter<'_> {
    /// Tries every offset at which at least half of the shorter recording overlaps the other.
    pub fn fit(&self) -> Result<Fit, Misfit> {
        let mut misfit = Misfit::NoLine;
        for drift in DRIFTS.into_iter().filter(|&drift| drift > 0.0 || self.is_one_counter) {
            for slack in SLACKS.map(|seconds| seconds * self.hz) {
                match self.search(drift, slack)? {
                    Found::Nothing => {}
                    Found::Unconvincing => misfit = Misfit::Ambiguous,
                    Found::Several => return Err(Misfit::Ambiguous),
                    Found::One(line) => match self.refine(line, drift > 0.0, slack) {
                        Err(Misfit::NoLine) => {}
                        outcome => return outcome,
                    },
                }
            }
        }
        Err(misfit)
    }

    /// Mends a stored relation, which is the default line, where it is a little off.
    pub fn mend(&self) -> Result<Fit, Misfit> {
        let slack = SLACKS[SLACKS.len() - 1] * self.hz;
        let fit = self.refine(Line::default(), !self.is_one_counter, slack)?;
        if self.is_convincing(&fit.line) { Ok(fit) } else { Err(Misfit::Ambiguous) }
    }

    /// Whether the evidence is so rich that a fit of `line` is no luck.
    pub fn is_convincing(&self, line: &Line) -> bool {
        self.whole_trial(line).is_convincing(line, 0.0).unwrap_or(false)
    }

    fn search(&self, drift: f64, slack: f64) -> Result<Found, Exhausted> {
        let tolerance = TOLERANCE * self.hz;
        let strictness = Strictness { slack, resolution: slack / 2.0 };
        let mut has_any_fit = false;
        let mut known = None;
        for (region, during) in self.tiles(drift) {
            let absences = self.evidence.absences(&during);
            self.budget.spend(absences.len() + 1)?;
            let every_other = absences.into_iter().step_by(2).collect();
            let trial = Trial::new(every_other, during, self.budget);
            let mut judge = |line, radius| {
                has_any_fit = true;
                Ok(match trial.is_convincing(&line, slack)? {
                    true => ControlFlow::Break(line),
                    false => ControlFlow::Continue(radius > tolerance),
                })
            };
            while let Some(line) = trial.search(region, strictness, known, &mut judge)? {
                if known.replace(Known { line, within: tolerance }).is_some() {
                    return Ok(Found::Several);
                }
            }
        }
        Ok(match known {
            Some(known) => Found::One(known.line),
            None if has_any_fit => Found::Unconvincing,
            None => Found::Nothing,
        })
    }

    /// Divides the offsets into regions, each with the host's time by which it is judged.
    fn tiles(&self, drift_radius: f64) -> impl Iterator<Item = (Region, Range<f64>)> {
        let host = &self.evidence.host_span;
        let guest = &self.evidence.guest_span;
        let least_overlap = length(host).min(length(guest)) / 2.0;
        let lowest = guest.start + least_overlap - host.end;
        let highest = guest.end - least_overlap - host.start;
        let reach = REACH * self.hz;
        let widest = (least_overlap / 2.0).clamp(TOLERANCE * self.hz, reach);
        let count = ((highest - lowest) / widest).ceil().max(1.0);
        let offset_radius = (highest - lowest) / count / 2.0;

        (0..count as u64).map(move |index| {
            let offset = lowest + (2 * index + 1) as f64 * offset_radius;
            let overlap = self.evidence.overlap(&Line { offset, ..Line::default() });
            let pivot = overlap.start.midpoint(overlap.end);
            let half = (length(&overlap) / 2.0 + offset_radius).min(reach);
            let centre = Line { pivot, offset, drift: 0.0 };
            let during = (pivot - half).max(host.start)..(pivot + half).min(host.end);
            (Region { centre, offset_radius, drift_radius }, during)
        })
    }

    /// The line near `rough` that keeps the events furthest from all absences.
    fn refine(&self, rough: Line, may_drift: bool, most_slack: f64) -> Result<Fit, Misfit> {
        let trial = self.whole_trial(&rough);
        let half = length(&trial.during) / 2.0;
        if half == 0.0 {
            return Err(Misfit::NoLine);
        }
        let tolerance = TOLERANCE * self.hz;
        let finest = FINEST * self.hz;
        let reach = half.min(REACH * self.hz);
        let most_drift = (tolerance / reach).min(DRIFTS[DRIFTS.len() - 1]);
        let region = Region {
            centre: rough.about(trial.during.start + half),
            offset_radius: 2.0 * tolerance,
            drift_radius: if may_drift { most_drift } else { 0.0 },
        };

        let most_slack = most_slack + WANDER * (half - reach);
        let margins = doublings(finest, tolerance).into_iter().rev().map(|margin| -margin);
        let mut best = None;
        for slack in margins.chain([0.0]).chain(doublings(finest, most_slack)) {
            let strictness = Strictness { slack, resolution: (slack.abs() / 4.0).max(finest) };
            if let Some(line) = trial.find(region, strictness, None)? {
                best = Some((line, slack.max(0.0)));
                break;
            }
        }
        let (line, slack) = best.ok_or(Misfit::NoLine)?;

        for within in doublings(2.0 * finest, tolerance) {
            // A region that is not split further counts as fitting, so no line can hide in it.
            let resolution = within / 8.0;
            let strictness = Strictness { slack: 2.0 * slack + resolution, resolution };
            if trial.find(region, strictness, Some(Known { line, within }))?.is_none() {
                return Ok(Fit { line, slack, bound: within + resolution + slack });
            }
        }
        Err(Misfit::Ambiguous)
    }

    /// One with every absence in the time that the recordings share.
    fn whole_trial(&self, line: &Line) -> Trial<'_> {
        let during = self.evidence.overlap(line);
        Trial::new(self.evidence.absences(&during), during, self.budget)
    }
}

fn length(span: &Range<f64>) -> f64 {
    span.end - span.start
}

/// `first`, twice that and so on, and finally `last`.
fn doublings(first: f64, last: f64) -> Vec<f64> {
    let doubled = std::iter::successors(Some(first), |value| Some(2.0 * value));
    doubled.take_while(|&value| value < last).chain([last]).collect()
}
