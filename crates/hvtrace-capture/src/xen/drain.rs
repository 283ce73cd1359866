//! Moves the records of some CPUs into a recording. A host with many CPUs has several of these.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hvtrace_model::{Mark, Ticks};

use super::device::{Bell, Signal};
use super::probe::XenClock;
use super::records::{records, runs, time};
use super::ring::Ring;
use crate::{Capture, Drain, Flow, Pass, Result, TrackId};

const CHUNK_BYTES: usize = 256 << 10;
/// With less room than this, Xen may be dropping records: a loss record, padding and one more.
const FULL_MARGIN: usize = 28 + 40 + 40;

/// What the threads of one recording share.
pub struct Crew {
    pub signal: Arc<Signal>,
    pub clock: XenClock,
    /// One for each [`Cpus`].
    pub bells: Vec<Bell>,
    pub end_bell: Bell,
    /// Set once Xen has stopped logging, to the time of that if it is known.
    pub ended: OnceLock<Option<Ticks>>,
}

impl Crew {
    pub fn end(&self) {
        self.ended.get_or_init(|| self.clock.now());
        self.bells.iter().chain([&self.end_bell]).for_each(Bell::ring);
    }

    pub fn flow(&self) -> Flow {
        if self.ended.get().is_some() { Flow::Ended } else { Flow::Idle }
    }
}

pub struct Lane {
    ring: Ring,
    track: TrackId,
    /// On their way to the recording.
    taken: Vec<u8>,
    time: Ticks,
    /// The buffer was full when it last had records. Xen reports a loss only with the next one.
    was_full: bool,
}

impl Lane {
    pub fn new(ring: Ring, track: TrackId) -> Self {
        Self { taken: Vec::with_capacity(ring.capacity()), ring, track, time: 0, was_full: false }
    }

    fn take(&mut self, pass: Pass) -> Result<()> {
        let pending = self.ring.pending()?;
        if pending > 0 {
            self.was_full = pending + FULL_MARGIN > self.ring.capacity();
        }
        self.taken.clear();
        // Another CPU's signal is no reason for a small chunk.
        if pass != Pass::Whole || pending >= self.ring.capacity() / 8 {
            self.ring.append_to(&mut self.taken, pending);
        }
        Ok(())
    }

    fn store(&mut self, capture: &Capture) -> Result<()> {
        for run in runs(&self.taken, CHUNK_BYTES) {
            self.time = records(run).find_map(time).unwrap_or(self.time);
            capture.chunk(self.track, self.time, run)?;
        }
        Ok(())
    }
}

pub struct Cpus {
    pub lanes: Vec<Lane>,
    pub crew: Arc<Crew>,
    /// Its place in [`Crew::bells`].
    pub index: usize,
}

impl Drain for Cpus {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        // Xen has one signal for all CPUs, so whoever takes it wakes the others.
        if self.crew.signal.wait(limit, Some(&self.crew.bells[self.index]))? {
            let others =
                self.crew.bells.iter().enumerate().filter(|&(index, _)| index != self.index);
            others.for_each(|(_, bell)| bell.ring());
        }
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        let (now, ended) = (self.crew.clock.now(), self.crew.ended.get().copied());
        // Every buffer is freed before the slower work of storing begins.
        self.lanes.iter_mut().try_for_each(|lane| lane.take(pass))?;
        for lane in &mut self.lanes {
            lane.store(capture)?;
            match (ended, now) {
                // Xen forgets the losses that it has not reported when it is stopped.
                (Some(end), _) if pass == Pass::Last && lane.was_full => {
                    capture.loss(lane.track, None, end.unwrap_or(lane.time), None)?;
                }
                (None, Some(now)) if pass == Pass::Flush => {
                    capture.mark(lane.track, now, Mark::Complete)?
                }
                _ => {}
            }
        }
        Ok(self.crew.flow())
    }
}
