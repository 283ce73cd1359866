//! When each of a guest's CPUs logged.

use std::collections::BTreeMap;

use hvtrace_model::{Batch, Entry, Place, SystemId, Ticks, Trace};

use crate::timeline::Span;

/// Of a larger guest, an even sample is kept.
const MOST_EVENTS: usize = 1 << 23;

pub(super) struct GuestEvents {
    /// The times of each CPU that logged at all, in order.
    pub cpus: BTreeMap<u32, Vec<Ticks>>,
    /// Of all its tracks.
    pub span: Span,
}

impl GuestEvents {
    /// Reads the whole trace. `None` if it has no event.
    pub fn read(guest: &Trace) -> Option<Self> {
        let most_a_track = (MOST_EVENTS / guest.tracks().len().max(1)).max(2);
        let mut cpus = BTreeMap::<u32, Vec<Ticks>>::new();
        let mut span: Option<Span> = None;
        let mut batch = Batch::default();
        for track in guest.tracks() {
            let mut sample = Sample { times: Vec::new(), seen: 0, stride: 1 };
            let mut reader = track.reader();
            while reader.read(&mut batch) {
                for entry in batch.iter() {
                    if let Entry::Event(event) = entry {
                        sample.add(event.time, most_a_track);
                    }
                }
            }
            let tally = reader.tally();
            if tally.events == 0 {
                continue;
            }
            let own = Span { first: tally.first, last: tally.last };
            span = Some(span.map_or(own, |span| span.joined(own)));
            let is_own_system = guest.sources()[track.source].system.id == SystemId::default();
            if let (Place::Cpu(cpu), true) = (track.place, is_own_system) {
                cpus.entry(cpu).or_default().append(&mut sample.times);
            }
        }
        cpus.values_mut().for_each(|times| times.sort_unstable());
        Some(Self { cpus, span: span? })
    }

    /// The CPU with the most events.
    pub fn busiest_cpu(&self) -> Option<u32> {
        self.cpus.iter().max_by_key(|(_, times)| times.len()).map(|(&cpu, _)| cpu)
    }
}

/// Every `stride`th time.
struct Sample {
    times: Vec<Ticks>,
    seen: u64,
    stride: u64,
}

impl Sample {
    fn add(&mut self, time: Ticks, most: usize) {
        if self.seen.is_multiple_of(self.stride) {
            self.times.push(time);
        }
        self.seen += 1;
        if self.times.len() > most {
            self.times = self.times.iter().copied().step_by(2).collect();
            self.stride *= 2;
        }
    }
}
