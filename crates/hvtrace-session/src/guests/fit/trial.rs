//! Searches a region for the lines that put no event in an absence.
//!
//! It is branch and bound. A region is given up as soon as one absence holds an event under every
//! line of it. Otherwise it is halved. Long absences rule out wide regions, and short ones narrow.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};

use super::evidence::{Absence, is_any_between};
use super::line::{Line, Region};

/// More absences add time, and next to no certainty.
const MOST_ABSENCES: usize = 1 << 15;
/// The wrong lines that [`Trial::is_convincing`] tries.
const DECOYS: usize = 15;
/// Where a wrong line puts events in n absences, one fits by luck about once in eⁿ tries. A search
/// tries at most about e²¹.
const CONVINCING_HITS: usize = 24;

/// How many more times an absence may be tested.
pub(crate) struct Budget(Cell<u64>);

/// The [`Budget`] ran out, so more lines fit than can be told apart.
#[derive(Debug)]
pub(super) struct Exhausted;

impl Budget {
    pub fn new(tests: u64) -> Self {
        Self(Cell::new(tests))
    }

    #[inline]
    pub(super) fn spend(&self, tests: usize) -> Result<(), Exhausted> {
        let left = self.0.get().checked_sub(tests as u64);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(Exhausted)
    }
}

/// The absences of one stretch of the host's time.
pub(super) struct Trial<'a> {
    /// Longest first.
    absences: Vec<Absence<'a>>,
    pub during: Range<f64>,
    budget: &'a Budget,
}

/// How exactly a line must fit.
#[derive(Clone, Copy)]
pub(super) struct Strictness {
    /// How far inside an absence an event may lie. Below 0, how far from it every event must stay.
    pub slack: f64,
    /// Lines that are nearer to each other than this are not told apart.
    pub resolution: f64,
}

/// The lines near one that is known already, which a search passes over.
#[derive(Clone, Copy)]
pub(super) struct Known {
    pub line: Line,
    pub within: f64,
}

impl<'a> Trial<'a> {
    pub fn new(mut absences: Vec<Absence<'a>>, during: Range<f64>, budget: &'a Budget) -> Self {
        absences.truncate(MOST_ABSENCES);
        Self { absences, during, budget }
    }

    /// Any line of `region` that fits, and is not `known`.
    pub fn find(
        &self,
        region: Region,
        strictness: Strictness,
        known: Option<Known>,
    ) -> Result<Option<Line>, Exhausted> {
        self.search(region, strictness, known, |line, _| Ok(ControlFlow::Break(line)))
    }

    /// As [`Trial::find`], but `judge` is shown each line that fits, with the radius of the region
    /// around it. It ends the search, or says whether to look further in that region.
    pub fn search(
        &self,
        region: Region,
        strictness: Strictness,
        known: Option<Known>,
        mut judge: impl FnMut(Line, f64) -> Result<ControlFlow<Line, bool>, Exhausted>,
    ) -> Result<Option<Line>, Exhausted> {
        let mut pending = vec![region];
        while let Some(region) = pending.pop() {
            let radius = region.radius(&self.during);
            let beyond_known = known.map_or(f64::INFINITY, |known| {
                known.line.distance(&region.centre, &self.during) - known.within
            });
            if beyond_known + radius <= 0.0 || self.rules_out(&region, strictness.slack)? {
                continue;
            }
            let mut looks_further = radius > strictness.resolution;
            if beyond_known > 0.0
                && !self.rules_out(&Region::of(region.centre), strictness.slack)?
            {
                match judge(region.centre, radius)? {
                    ControlFlow::Break(line) => return Ok(Some(line)),
                    ControlFlow::Continue(is_worth_it) => looks_further &= is_worth_it,
                }
            }
            if looks_further {
                pending.extend(region.halves(&self.during));
            }
        }
        Ok(None)
    }

    /// Whether lines some way from `line` fit so badly that its own fit is no luck.
    pub fn is_convincing(&self, line: &Line, slack: f64) -> Result<bool, Exhausted> {
        /// Multiples of this, less their whole part, are spread evenly and follow no timer's period.
        const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
        let spread = (self.during.end - self.during.start) / 4.0;
        let mut bad_decoys = 0;
        for decoy in 1..=DECOYS {
            let shift = ((decoy as f64 * GOLDEN_RATIO).fract() - 0.5) * spread;
            let region = Region::of(Line { offset: line.offset + shift, ..*line });
            let hits = self.hits(&region, slack, CONVINCING_HITS)?;
            bad_decoys += usize::from(hits == CONVINCING_HITS);
        }
        Ok(bad_decoys > DECOYS / 2)
    }

    #[inline]
    fn rules_out(&self, region: &Region, slack: f64) -> Result<bool, Exhausted> {
        Ok(self.hits(region, slack, 1)? > 0)
    }

    /// Counts, up to `most`, the absences that hold an event under every line of `region`.
    fn hits(&self, region: &Region, slack: f64, most: usize) -> Result<usize, Exhausted> {
        let shortest = 2.0 * (region.offset_radius + slack);
        let line = &region.centre;
        let mut hits = 0;
        let mut tests = 1;
        for absence in self.absences.iter().take_while(|absence| absence.length() > shortest) {
            tests += 1;
            let start = line.guest_time(absence.start) + region.radius_at(absence.start) + slack;
            let end = line.guest_time(absence.end) - region.radius_at(absence.end) - slack;
            hits += usize::from(start < end && is_any_between(absence.events, start, end));
            if hits == most {
                break;
            }
        }
        self.budget.spend(tests)?;
        Ok(hits)
    }
}
