//! Files that were recorded apart, as one trace.

use std::str::FromStr;
use std::time::Duration;

use super::retime::{self, Uncovered};
use super::{ClockMap, clock_map, cpu_count, first_cpus, from_zero, renumbered};
use crate::{Diagnostics, Place, Ticks, Trace, parse_duration};

/// Where a file lies on the timeline of the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Offset {
    /// Where the clocks' readings put it: `auto`.
    #[default]
    Auto,
    /// It has the first file's clock and CPUs: `same`.
    Same,
    /// Its first event is this long after the first file's: `1.5s`.
    After(Duration),
    /// Or this long before: `-1.5s`.
    Before(Duration),
}

impl FromStr for Offset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let offset = match (text, text.strip_prefix('-')) {
            ("auto", _) => Ok(Self::Auto),
            ("same", _) => Ok(Self::Same),
            (_, Some(duration)) => parse_duration(duration).map(Self::Before),
            (_, None) => parse_duration(text.strip_prefix('+').unwrap_or(text)).map(Self::After),
        };
        offset.map_err(|expected| format!("{expected}, or `same` or `auto`"))
    }
}

/// Why a file has no place on the timeline of the first.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot put {file} on the timeline of {first}: {why}")]
pub struct TimelineError {
    /// The file's name.
    pub file: String,
    /// The name of the first.
    pub first: String,
    /// The cause, and what to do.
    pub why: String,
}

struct Part {
    name: String,
    trace: Trace,
    offset: Offset,
    /// Its first and last time, on its own clock.
    span: Option<(Ticks, Ticks)>,
}

impl Part {
    /// Reads the whole trace, for its end.
    fn new((name, trace, offset): (String, Trace, Offset)) -> Self {
        let totals = trace.totals();
        Self { name, trace, offset, span: totals.first().zip(totals.last()) }
    }

    fn start(&self) -> Option<Ticks> {
        self.span.map(|(first, _)| first)
    }

    fn map_to(&self, first: &Self) -> Result<ClockMap, String> {
        let (from, to) = (&self.trace.clock, &first.trace.clock);
        let rates = match (from.hz, to.hz) {
            (Some(from), Some(to)) => Ok((from, to)),
            (None, None) => Ok((1, 1)),
            _ => Err("the rate of one of the clocks is not known; give it with --hz"),
        };
        let (distance, sign) = match self.offset {
            Offset::Auto => {
                return ClockMap::between(from, to).map_err(|why| {
                    format!(
                        "{why}. If both have one clock, add --offset same; or say how long after \
                         the first it starts, as in --offset 0 or --offset 1.5s"
                    )
                });
            }
            Offset::Same if !clock_map::rates_agree(from, to) => {
                return Err("their rates differ, so they have not the same clock".into());
            }
            Offset::Same => return Ok(ClockMap::default()),
            Offset::After(distance) => (distance, 1),
            Offset::Before(distance) => (distance, -1),
        };
        let ticks = to.ticks(distance).or(distance.is_zero().then_some(0));
        let ticks = ticks.ok_or("an offset needs the clock rate; give it with --hz")?;
        let start = i128::from(first.start().unwrap_or(0)) + sign * i128::from(ticks);
        Ok(ClockMap::pinned(self.start().unwrap_or(0), start, rates?))
    }
}

impl Trace {
    /// Puts `others`, each with its name and offset, on the timeline of this trace, called `name`.
    ///
    /// Files of one boot, or with [`Offset::Same`], share their CPUs. Those of any other are
    /// numbered after them. Once a file has ended, its CPUs' time is unknown.
    pub fn combine(
        self,
        name: &str,
        others: Vec<(String, Trace, Offset)>,
    ) -> Result<Self, TimelineError> {
        if others.is_empty() {
            return Ok(self);
        }
        let files = std::iter::once((name.into(), self, Offset::Same)).chain(others);
        let parts: Vec<_> = files.map(Part::new).collect();
        let map = |part: &Part| {
            let error = |why| TimelineError { file: part.name.clone(), first: name.into(), why };
            part.map_to(&parts[0]).map_err(error)
        };
        let mut maps = parts.iter().map(map).collect::<Result<Vec<_>, _>>()?;
        let starts: Vec<_> = parts.iter().map(Part::start).collect();
        let mut whole =
            parts[0].trace.emptied(from_zero(&parts[0].trace.clock, &mut maps, &starts));
        whole.format = formats(&parts);
        whole.diagnostics = Diagnostics::join(parts.iter().map(|it| it.trace.diagnostics.clone()));

        let boot = |part: usize| parts[part].trace.clock.boot_id.as_ref();
        let same_machine = |a: usize, b: usize| {
            a == 0 && parts[b].offset == Offset::Same || boot(a).is_some() && boot(a) == boot(b)
        };
        let counts: Vec<_> = parts.iter().map(|it| cpu_count(it.trace.tracks().iter())).collect();
        let bases = first_cpus(&counts, same_machine);
        let layout = Layout { parts: &parts, maps: &maps, bases: &bases };
        for (index, part) in parts.iter().enumerate() {
            let first_source = whole.adopt_sources(&part.trace);
            for track in part.trace.tracks() {
                let place = renumbered(track.place, bases[index]);
                let (source, gap) = (first_source + track.source, layout.uncovered(index, place));
                whole.add_track(retime::track(track, source, place, &maps[index], gap));
            }
            let log = whole.diagnostics.for_file(&part.name);
            if maps[index].is_by_wall_clock() {
                log.note("wall_clock", || {
                    "it is placed by the wall clock, so only as well as the hosts' agree".into()
                });
            }
            if bases[index] > 0 && counts[index] > 0 {
                log.note("renumbered", || {
                    format!(
                        "it counts as another machine, whose CPU 0 is shown as CPU {}; VMs and \
                         threads that have one id in both files are taken for one",
                        bases[index]
                    )
                });
            }
        }
        Ok(whole)
    }
}

fn formats(parts: &[Part]) -> String {
    let mut names: Vec<_> = parts.iter().map(|part| part.trace.format.as_str()).collect();
    names.dedup();
    names.join("+")
}

struct Layout<'a> {
    parts: &'a [Part],
    maps: &'a [ClockMap],
    bases: &'a [u32],
}

impl Layout<'_> {
    fn span(&self, part: usize) -> Option<(Ticks, Ticks)> {
        let (first, last) = self.parts[part].span?;
        Some((self.maps[part].apply(first), self.maps[part].apply(last)))
    }

    /// The time from the end of `part` until another part tells of `place`.
    fn uncovered(&self, part: usize, place: Place) -> Option<Uncovered> {
        let (_, end) = self.span(part)?;
        let later = (0..self.parts.len()).filter(|&it| self.span(it).is_some_and(|it| it.1 > end));
        later.clone().next()?;
        let shares = |&other: &usize| {
            let mut places = self.parts[other].trace.tracks().iter().map(|track| track.place);
            matches!(place, Place::Cpu(_))
                && places.any(|theirs| renumbered(theirs, self.bases[other]) == place)
        };
        match later.filter(shares).filter_map(|other| Some(self.span(other)?.0)).min() {
            Some(start) if start <= end => None,
            until => Some((end, until)),
        }
    }
}
