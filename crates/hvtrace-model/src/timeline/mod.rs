//! Several sources, or several files, on one timeline: the clock of the first.

mod clock_map;
mod files;
mod retime;

pub use clock_map::ClockMap;
pub use files::{Offset, TimelineError};

use crate::{Clock, Place, Ticks, Totals, Trace, Track};

impl Trace {
    /// Says that the tracks' times are on `clock` already, whatever their sources' own clocks.
    pub fn already_on(self, clock: Clock) -> Self {
        let mut whole = self.emptied(clock);
        whole.adopt_sources(&self);
        self.tracks().iter().for_each(|track| whole.add_track(track.clone()));
        whole
    }

    /// Moves sources that one recorder stored, each on its own clock, to the clock of the first.
    /// A source whose clock cannot be related starts with the first, and a note says so.
    pub fn recorded_together(self) -> Self {
        if self.sources().len() < 2 {
            return self;
        }
        let first_of = |source| {
            let tracks = self.tracks().iter().filter(|it| it.source == source);
            Totals::read(tracks, |tally| tally.events == 0).first()
        };
        let starts: Vec<_> = (0..self.sources().len()).map(first_of).collect();
        // A source with no events may have no usable clock either.
        let leader = starts.iter().position(Option::is_some).unwrap_or(0);
        let clock = &self.sources()[leader].clock;
        let map = |(source, start): (&crate::Source, &Option<Ticks>)| {
            ClockMap::within_recording(&source.clock, clock).unwrap_or_else(|why| {
                let Some((from, to)) = start.zip(starts[leader]) else {
                    return ClockMap::default();
                };
                self.diagnostics.note("unrelated_clock", || {
                    let (name, leader) = (&source.name, &self.sources()[leader].name);
                    format!("{name:?} is shown as starting with {leader:?}, because {why}")
                });
                ClockMap::pinned(from, to.into(), source.clock.hz.zip(clock.hz).unwrap_or((1, 1)))
            })
        };
        let mut maps: Vec<_> = self.sources().iter().zip(&starts).map(map).collect();
        let mut whole = self.emptied(from_zero(clock, &mut maps, &starts));
        whole.adopt_sources(&self);
        let clocks: Vec<_> = self.sources().iter().map(|source| &source.clock).collect();
        let same = |a: usize, b: usize| !clock_map::differ(&clocks[a].boot_id, &clocks[b].boot_id);
        let cpus = |source| cpu_count(self.tracks().iter().filter(|it| it.source == source));
        let bases = first_cpus(&(0..clocks.len()).map(cpus).collect::<Vec<_>>(), same);
        for track in self.tracks() {
            let place = renumbered(track.place, bases[track.source]);
            whole.add_track(retime::track(track, track.source, place, &maps[track.source], None));
        }
        whole
    }

    fn emptied(&self, clock: Clock) -> Self {
        let mut empty = Self::new(&self.format);
        (empty.clock, empty.workers) = (clock, self.workers);
        empty.diagnostics = self.diagnostics.clone();
        empty
    }

    /// Adds the sources of `part`, and returns the index of the first.
    fn adopt_sources(&mut self, part: &Self) -> usize {
        let (first, clock) = (self.sources().len(), self.clock.clone());
        for (index, source) in part.sources().iter().enumerate() {
            let mut source = source.clone();
            if part.sources().len() == 1 {
                // A rate that the user supplied.
                source.clock.hz = source.clock.hz.or(part.clock.hz);
            }
            let interpreters =
                retime::interpreters(part.interpreters(index), &source.clock, &clock);
            self.add_source(source, interpreters);
        }
        self.clock = clock;
        first
    }
}

/// Moves everything later if a part would start before tick 0, and returns the timeline's clock.
fn from_zero(clock: &Clock, maps: &mut [ClockMap], starts: &[Option<Ticks>]) -> Clock {
    let mapped = maps.iter().zip(starts).filter_map(|(map, &start)| Some(map.unclamped(start?)));
    let shift = -mapped.min().unwrap_or(0).min(0);
    let mut clock = clock.clone();
    if shift > 0 {
        maps.iter_mut().for_each(|map| *map = map.clone().shifted(shift));
        let later = ClockMap::default().shifted(shift);
        clock.readings.iter_mut().for_each(|reading| reading.ticks = later.apply(reading.ticks));
        clock.name += ", shifted";
    }
    clock
}

fn cpu_count<'a>(tracks: impl Iterator<Item = &'a Track>) -> u32 {
    let count = |track: &Track| match track.place {
        Place::Cpu(cpu) => cpu.saturating_add(1),
        Place::Ring(_) => 0,
    };
    tracks.map(count).max().unwrap_or(0)
}

/// The number that each part's CPU 0 gets. Parts of one machine share theirs; each further
/// machine is numbered after those before.
fn first_cpus(counts: &[u32], same_machine: impl Fn(usize, usize) -> bool) -> Vec<u32> {
    let (mut bases, mut next) = (vec![None; counts.len()], 0u32);
    for leader in 0..counts.len() {
        if bases[leader].is_none() {
            let base = next;
            for part in leader..counts.len() {
                if bases[part].is_none() && (part == leader || same_machine(leader, part)) {
                    bases[part] = Some(base);
                    next = next.max(base.saturating_add(counts[part]));
                }
            }
        }
    }
    bases.into_iter().flatten().collect()
}

fn renumbered(place: Place, base: u32) -> Place {
    match place {
        Place::Cpu(cpu) => Place::Cpu(cpu.saturating_add(base)),
        ring => ring,
    }
}
