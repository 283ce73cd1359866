//! What `why` found, as the page needs it: with sentences, and with the track of each task.

use std::ops::Range;

use foldhash::HashMap;
use hvtrace_analysis::why::words::{CauseLine, cause_lines};
use hvtrace_analysis::why::{
    self, BlameRow, CauseKind, CauseRow, DelayRow, KindRow, PatternKind, Side, Verdict, Who,
};
use hvtrace_analysis::{DelayKind, summary};
use hvtrace_model::Ticks;
use serde::Serialize;

use crate::index::Layout;

/// The rows of "Who delays whom".
const RANKED: usize = 50;
/// The most findings, and the most patterns.
const MOST_LISTED: usize = 200;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Findings {
    duration: Ticks,
    /// The least delay that is an alarm.
    threshold: Option<Ticks>,
    #[cfg_attr(test, ts(type = "Verdict"))]
    verdict: Verdict,
    /// The first line is the verdict. The others give its cause or its limits.
    headline: Vec<String>,
    /// The alarms, folded by VM and cause.
    findings: Vec<Finding>,
    pub delays: Vec<Delay>,
    ranking: Vec<Blame>,
    patterns: Vec<Pattern>,
    kinds: Vec<DelayTotals>,
    blind_spots: Vec<String>,
    caveats: Vec<Caveat>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Finding {
    blame: Blame,
    text: String,
    advice: Option<String>,
}

/// A task that a finding names.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Party {
    pub label: String,
    pub track: Option<usize>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Delay {
    #[cfg_attr(test, ts(type = "DelayKind"))]
    kind: DelayKind,
    pub task: Party,
    pub start: Ticks,
    pub end: Ticks,
    /// Less than `end - start` for an exit that left its CPU.
    duration: Ticks,
    pub cpu: Option<u32>,
    alarm: bool,
    text: String,
    /// The greatest first.
    pub causes: Vec<Cause>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Cause {
    #[cfg_attr(test, ts(type = "CauseKind"))]
    kind: CauseKind,
    /// It lies inside a guest's own kernel.
    in_guest: bool,
    /// The exit's reason, the device or the interrupt, say.
    pub name: String,
    /// The task that ran, exited or slept.
    pub task: Option<Party>,
    /// The tasks that were waited for on the way to this cause, nearest first.
    pub via: Vec<Party>,
    ticks: Ticks,
    text: String,
}

/// The time that one task lost to one cause.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Blame {
    task: Party,
    cause: Cause,
    /// The delay in which it lost most to that cause.
    worst: Option<Range<Ticks>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Pattern {
    #[cfg_attr(test, ts(type = "string"))]
    kind: PatternKind,
    alarm: bool,
    /// The task that suffers.
    task: Option<Party>,
    /// The task, interrupt or exit to blame.
    culprit: Option<String>,
    cpu: Option<u32>,
    text: String,
    /// When a storm raged.
    storm: Option<Range<Ticks>>,
    /// For the other patterns, the worst delay.
    worst: Option<Range<Ticks>>,
}

/// All delays of one kind.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DelayTotals {
    #[cfg_attr(test, ts(type = "DelayKind"))]
    kind: DelayKind,
    count: u64,
    p50: Ticks,
    p99: Ticks,
    max: Ticks,
    alarms: u64,
}

impl From<&KindRow> for DelayTotals {
    fn from(row: &KindRow) -> Self {
        let time = row.time;
        Self {
            kind: row.kind,
            count: time.count,
            p50: time.p50,
            p99: time.p99,
            max: time.max,
            alarms: row.alarms,
        }
    }
}

/// Something that the trace cannot tell.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Caveat {
    kind: &'static str,
    text: String,
}

impl From<&summary::Caveat> for Caveat {
    fn from(caveat: &summary::Caveat) -> Self {
        Self { kind: caveat.kind, text: caveat.text.clone() }
    }
}

impl Findings {
    pub fn new(report: &why::Report, layout: &Layout) -> Self {
        let writer = Writer { layout, tracks: TracksByLabel::new(layout) };
        let findings = report.findings.iter().take(MOST_LISTED);
        let patterns = report.patterns.iter().take(MOST_LISTED);
        Self {
            duration: report.duration,
            threshold: report.threshold,
            verdict: report.verdict,
            headline: report.headline.clone(),
            findings: findings.map(|finding| writer.finding(finding)).collect(),
            delays: report.delays.iter().map(|row| writer.delay(row)).collect(),
            ranking: report.ranking.iter().take(RANKED).map(|row| writer.blame(row)).collect(),
            patterns: patterns.map(|pattern| writer.pattern(pattern)).collect(),
            kinds: report.kinds.iter().map(DelayTotals::from).collect(),
            blind_spots: report.blind_spots.iter().map(|spot| spot.text.clone()).collect(),
            caveats: report.caveats.iter().map(Caveat::from).collect(),
        }
    }
}

/// Finds the track of a task that a report names.
pub struct TracksByLabel<'a> {
    layout: &'a Layout,
    /// Ids are used again, so a label may stand for several tasks, one after another.
    tracks: HashMap<&'a str, Vec<usize>>,
}

impl<'a> TracksByLabel<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let mut tracks = HashMap::<_, Vec<_>>::default();
        for (index, track) in layout.tracks.iter().enumerate() {
            if track.task.is_some() && !track.layers.is_empty() {
                tracks.entry(track.label.as_str()).or_default().push(index);
            }
        }
        Self { layout, tracks }
    }

    /// The task that had `label` at `offset`.
    pub fn find(&self, label: &str, offset: Ticks) -> Option<usize> {
        let candidates = self.tracks.get(label)?;
        let latest = candidates.iter().rfind(|&&track| {
            self.layout.tracks[track].task.as_ref().is_some_and(|task| task.since <= offset)
        });
        latest.or(candidates.first()).copied()
    }
}

/// Turns the rows of one report into the page's.
struct Writer<'a> {
    layout: &'a Layout,
    tracks: TracksByLabel<'a>,
}

impl Writer<'_> {
    fn range(&self, times: Range<Ticks>) -> Range<Ticks> {
        self.layout.offset(times.start)..self.layout.offset(times.end)
    }

    /// The task that `who` was at `offset`, unless that is nobody.
    fn party(&self, who: &Who, offset: Ticks) -> Option<Party> {
        let label = who.label.clone()?;
        Some(Party { track: self.tracks.find(&label, offset), label })
    }

    fn victim(&self, who: &Who, offset: Ticks) -> Party {
        self.party(who, offset).unwrap_or(Party { label: String::new(), track: None })
    }

    fn cause(&self, row: &CauseRow, offset: Ticks) -> Cause {
        Cause {
            kind: row.kind,
            in_guest: row.side == Side::Guest,
            name: row.name.clone(),
            task: self.party(&row.who, offset),
            via: row.via.iter().filter_map(|who| self.party(who, offset)).collect(),
            ticks: row.ticks,
            text: row.text.clone(),
        }
    }

    fn delay(&self, row: &DelayRow) -> Delay {
        let Range { start, end } = self.range(row.start..row.end);
        let mut causes = Vec::new();
        for CauseLine { ticks, text, first } in cause_lines(row) {
            causes.push(Cause { ticks, text, ..self.cause(&row.causes[first], end) });
        }
        Delay {
            kind: row.kind,
            task: self.victim(&row.who, start),
            start,
            end,
            duration: row.duration,
            cpu: row.cpu,
            alarm: row.alarm,
            text: row.text.clone(),
            causes,
        }
    }

    fn blame(&self, row: &BlameRow) -> Blame {
        let worst = row.worst.clone().map(|times| self.range(times));
        let offset = worst.as_ref().map_or(Ticks::MAX, |worst| worst.end);
        Blame { task: self.victim(&row.who, offset), cause: self.cause(&row.cause, offset), worst }
    }

    fn finding(&self, finding: &why::Finding) -> Finding {
        let worst = self.range(finding.worst_case.start..finding.worst_case.end);
        Finding {
            blame: Blame { worst: Some(worst), ..self.blame(&finding.row) },
            text: finding.text.clone(),
            advice: finding.advice.clone(),
        }
    }

    fn pattern(&self, pattern: &why::Pattern) -> Pattern {
        let worst = pattern.worst.clone().map(|times| self.range(times));
        let storm = pattern.start.zip(pattern.span);
        let storm = storm.map(|(start, span)| self.range(start..start.saturating_add(span)));
        let offset = worst.as_ref().or(storm.as_ref()).map_or(Ticks::MAX, |range| range.end);
        Pattern {
            kind: pattern.kind,
            alarm: pattern.alarm,
            task: self.party(&pattern.who, offset),
            culprit: pattern.culprit.clone(),
            cpu: pattern.cpu,
            text: pattern.text.clone(),
            storm,
            worst,
        }
    }
}
