//! Puts sources that have clocks of their own on one timeline.

mod clock_map;
mod retime;

pub use clock_map::ClockMap;

use crate::{Clock, Source, SystemId, Ticks, Totals, Trace, Track};

impl Trace {
    /// Says that the tracks' times are on `clock` already, whatever their sources' own clocks.
    pub fn already_on(self, clock: Clock) -> Self {
        let mut whole = self.with_sources_on(clock);
        for track in self.tracks() {
            whole.add_track(track.clone());
        }
        whole
    }

    /// Moves sources that one recorder stored, each on its own clock, to the clock of the first.
    /// A source whose clock cannot be related starts with the first, and a note says so.
    pub fn recorded_together(self) -> Self {
        let sources = self.sources();
        if sources.len() < 2 {
            return self;
        }
        let starts: Vec<_> = (0..sources.len()).map(|source| self.start_of(source)).collect();
        // A guest is not trusted, so its times decide nothing for the others.
        let trusted_starts: Vec<_> = (sources.iter().zip(&starts))
            .map(|(source, start)| start.filter(|_| source.system.host.is_none()))
            .collect();
        // A source with no events may have no usable clock either.
        let leader = trusted_starts.iter().position(Option::is_some).unwrap_or(0);
        let mut maps: Vec<_> =
            (0..sources.len()).map(|source| self.relate(source, leader, &starts)).collect();
        let clock = ClockMap::keep_after_zero(&sources[leader].clock, &mut maps, &trusted_starts);

        let mut whole = self.with_sources_on(clock);
        if self.system_count() == 1 {
            let systems = first_systems(&vec![1; sources.len()], |one, other| {
                !clock_map::differ(&sources[one].clock.boot_id, &sources[other].clock.boot_id)
            });
            for (source, system) in whole.sources_mut().iter_mut().zip(systems) {
                source.system.id = system;
            }
        }
        for track in self.tracks() {
            whole.add_track(retime::track(track, track.source, &maps[track.source]));
        }
        whole
    }

    /// An empty trace on `clock`, with this one's format, diagnostics and number of workers.
    pub fn without_sources(&self, clock: Clock) -> Self {
        let mut empty = Self::new(&self.format);
        empty.clock = clock;
        empty.workers = self.workers;
        empty.diagnostics = self.diagnostics.clone();
        empty
    }

    /// Adds the sources and tracks of `file`. `map_of` gives what carries each track's times to
    /// this trace's clock.
    pub fn add_file<'a>(&mut self, file: &Self, map_of: impl Fn(&Track) -> &'a ClockMap) {
        let clock = self.clock.clone();
        let first_source = self.sources().len();
        for (index, source) in file.sources().iter().enumerate() {
            let mut source = source.clone();
            if file.sources().len() == 1 {
                // A rate that the user supplied.
                source.clock.hz = source.clock.hz.or(file.clock.hz);
            }
            let interpreters = retime::interpreters(file.interpreters(index), &file.clock, &clock);
            self.add_source(source, interpreters);
        }
        // The first source has set it to its own.
        self.clock = clock;
        for track in file.tracks() {
            self.add_track(retime::track(track, first_source + track.source, map_of(track)));
        }
    }

    /// The same trace, with only the sources that it `keeps` and their tracks.
    pub fn only_sources(&self, keeps: impl Fn(&Source) -> bool) -> Self {
        let mut part = self.without_sources(self.clock.clone());
        for (index, source) in self.sources().iter().enumerate().filter(|(_, it)| keeps(it)) {
            let added = part.add_source(source.clone(), self.interpreters(index).clone());
            for track in self.tracks_of(index) {
                part.add_track(retime::track(track, added, &ClockMap::default()));
            }
        }
        part.clock = self.clock.clone();
        part
    }

    /// One more than the highest id of a system.
    pub fn system_count(&self) -> u16 {
        let ids = self.sources().iter().map(|source| source.system.id.0);
        ids.max().unwrap_or(0).saturating_add(1)
    }

    fn tracks_of(&self, source: usize) -> impl Iterator<Item = &Track> {
        self.tracks().iter().filter(move |track| track.source == source)
    }

    fn start_of(&self, source: usize) -> Option<Ticks> {
        Totals::read(self.tracks_of(source), |tally| tally.events == 0).first()
    }

    /// From the clock of `source` to that of `leader`. `starts` has each source's first time.
    fn relate(&self, source: usize, leader: usize, starts: &[Option<Ticks>]) -> ClockMap {
        let from = &self.sources()[source];
        let to = &self.sources()[leader];
        let rates = from.clock.hz.zip(to.clock.hz).unwrap_or((1, 1));
        // The session places such a guest later. Its own readings must still match its times then.
        if from.system.host.is_some() && from.clock.readings.is_empty() {
            return ClockMap::pinned(0, 0, rates);
        }
        let why = match ClockMap::within_recording(&from.clock, &to.clock) {
            Ok(map) => return map,
            Err(why) => why,
        };
        let (Some(own_start), Some(leaders_start)) = (starts[source], starts[leader]) else {
            return ClockMap::default();
        };
        self.diagnostics.note("unrelated_clock", || {
            format!("{:?} is shown as starting with {:?}, because {why}", from.name, to.name)
        });
        ClockMap::pinned(own_start, leaders_start.into(), rates)
    }

    /// A trace with no tracks yet, whose sources give their durations in ticks of `clock`.
    fn with_sources_on(&self, clock: Clock) -> Self {
        let mut whole = self.without_sources(clock.clone());
        for (index, source) in self.sources().iter().enumerate() {
            let interpreters =
                retime::interpreters(self.interpreters(index), &source.clock, &clock);
            whole.add_source(source.clone(), interpreters);
        }
        whole.clock = clock;
        whole
    }
}

/// For parts of a trace that hold `system_counts` systems, the id that each one's first system
/// gets. Parts of one machine share theirs, and each further machine comes after those before.
pub fn first_systems(
    system_counts: &[u16],
    is_one_machine: impl Fn(usize, usize) -> bool,
) -> Vec<SystemId> {
    let mut firsts = vec![None; system_counts.len()];
    let mut next_free = 0u16;
    for leader in 0..system_counts.len() {
        if firsts[leader].is_some() {
            continue;
        }
        let first = next_free;
        for part in leader..system_counts.len() {
            if firsts[part].is_none() && (part == leader || is_one_machine(leader, part)) {
                firsts[part] = Some(SystemId(first));
                next_free = next_free.max(first.saturating_add(system_counts[part]));
            }
        }
    }
    firsts.into_iter().flatten().collect()
}
