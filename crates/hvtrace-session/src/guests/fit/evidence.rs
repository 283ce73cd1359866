//! What a line is judged by: the guest's events, and the times at which it cannot have logged any.

use std::ops::Range;

use super::line::Line;

/// A time for which a vCPU was out of its guest.
#[derive(Clone, Copy)]
pub(super) struct Absence<'a> {
    pub start: f64,
    pub end: f64,
    /// The times of all events of the guest's CPU that this vCPU is.
    pub events: &'a [f64],
}

impl Absence<'_> {
    #[inline]
    pub fn length(&self) -> f64 {
        self.end - self.start
    }
}

/// One of the guest's CPUs, beside the vCPU that it is taken to be. Both lists are in time order.
#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    /// On the guest's clock.
    pub events: &'a [f64],
    /// On the host's clock.
    pub absences: &'a [Range<f64>],
}

/// How the guest's events fall under one line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Score {
    /// The events between their vCPU's first exit and its last entry.
    pub checked: u64,
    /// Those of them that fall in an absence.
    pub strays: u64,
}

/// A guest, beside one VM that it may be.
pub(crate) struct Evidence<'a> {
    pairs: Vec<Pair<'a>>,
    /// From the first absence to the last.
    pub(super) host_span: Range<f64>,
    /// From the first event to the last.
    pub(super) guest_span: Range<f64>,
}

impl<'a> Evidence<'a> {
    /// `None` if no pair has both events and absences.
    pub fn new(pairs: impl IntoIterator<Item = Pair<'a>>) -> Option<Self> {
        let is_usable = |pair: &Pair<'_>| !pair.events.is_empty() && !pair.absences.is_empty();
        let pairs: Vec<_> = pairs.into_iter().filter(is_usable).collect();
        let host_span = hull(pairs.iter().map(Pair::host_span))?;
        let guest_span = hull(pairs.iter().map(Pair::guest_span))?;
        Some(Self { pairs, host_span, guest_span })
    }

    /// Counts the events that are more than `slack` inside an absence.
    pub fn score(&self, line: &Line, slack: f64) -> Score {
        let mut score = Score::default();
        for pair in &self.pairs {
            let span = pair.host_span();
            score.checked +=
                count_between(pair.events, line.guest_time(span.start), line.guest_time(span.end));
            for absence in pair.absences {
                let start = line.guest_time(absence.start) + slack;
                let end = line.guest_time(absence.end) - slack;
                score.strays += count_between(pair.events, start, end);
            }
        }
        score
    }

    /// The most by which any event lies inside an absence.
    pub fn deepest_stray(&self, line: &Line) -> f64 {
        let mut deepest = 0.0f64;
        for pair in &self.pairs {
            for absence in pair.absences {
                let start = line.guest_time(absence.start);
                let end = line.guest_time(absence.end);
                let first = pair.events.partition_point(|&time| time <= start);
                for &time in pair.events[first..].iter().take_while(|&&time| time < end) {
                    deepest = deepest.max((time - start).min(end - time));
                }
            }
        }
        deepest
    }

    /// The host's time that both recordings cover. It may be empty.
    pub(super) fn overlap(&self, line: &Line) -> Range<f64> {
        let start = self.host_span.start.max(line.host_time(self.guest_span.start));
        let end = self.host_span.end.min(line.host_time(self.guest_span.end));
        start..end.max(start)
    }

    /// The absences that touch this stretch of the host's time, longest first.
    pub(super) fn absences(&self, during: &Range<f64>) -> Vec<Absence<'a>> {
        let mut found = Vec::new();
        for pair in &self.pairs {
            let first = pair.absences.partition_point(|absence| absence.end < during.start);
            let touching = pair.absences[first..].iter().take_while(|it| it.start <= during.end);
            found.extend(touching.map(|absence| Absence {
                start: absence.start,
                end: absence.end,
                events: pair.events,
            }));
        }
        found.sort_by(|one, other| other.length().total_cmp(&one.length()));
        found
    }
}

impl Pair<'_> {
    fn host_span(&self) -> Range<f64> {
        self.absences[0].start..self.absences[self.absences.len() - 1].end
    }

    fn guest_span(&self) -> Range<f64> {
        self.events[0]..self.events[self.events.len() - 1]
    }
}

fn hull(spans: impl Iterator<Item = Range<f64>>) -> Option<Range<f64>> {
    spans.reduce(|all, span| all.start.min(span.start)..all.end.max(span.end))
}

/// The events after `start` and before `end`.
fn count_between(events: &[f64], start: f64, end: f64) -> u64 {
    let first = events.partition_point(|&time| time <= start);
    events[first..].partition_point(|&time| time < end) as u64
}

/// Whether [`count_between`] is more than 0, with one search.
#[inline]
pub(super) fn is_any_between(events: &[f64], start: f64, end: f64) -> bool {
    let first = events.partition_point(|&time| time <= start);
    events.get(first).is_some_and(|&time| time < end)
}
