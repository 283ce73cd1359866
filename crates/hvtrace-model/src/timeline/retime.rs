//! Tracks and interpreters as seen from another clock.

use std::sync::Arc;

use super::ClockMap;
use crate::{
    Activities, Activity, Batch, Clock, Cursor, Entry, Event, Interpreter, Interpreters, Saved,
    Track, TrackReader,
};

/// `track` as one of `source`, with its times carried through `map`.
pub(super) fn track(track: &Track, source: usize, map: &ClockMap) -> Track {
    let mut moved = track.clone();
    moved.source = source;
    if map.is_identity() {
        return moved;
    }
    let map = map.clone();
    Track::new(source, track.place, move || Retimed {
        reader: moved.reader(),
        own: Batch::default(),
        map: map.clone(),
    })
}

struct Retimed {
    reader: TrackReader,
    own: Batch,
    map: ClockMap,
}

impl Cursor for Retimed {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        if !self.reader.read(&mut self.own) {
            return false;
        }
        batch.bytes.clear();
        for entry in self.own.iter() {
            let time = self.map.apply(entry.time());
            batch.push_entry(&match entry {
                Entry::Event(event) => Entry::Event(Event { time, ..event }),
                Entry::Mark(_, mark) => Entry::Mark(time, mark),
            });
        }
        true
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&self.reader.bookmark()?)
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.reader.go_to(&saved.load()?)
    }
}

/// Durations inside payloads stay in the source's ticks, so they are converted as they are read.
pub(super) fn interpreters(own: &Interpreters, from: &Clock, to: &Clock) -> Interpreters {
    let own = Arc::clone(own);
    let Some(rates) = from.hz.zip(to.hz).filter(|(from, to)| from != to) else { return own };
    let scale = ClockMap::pinned(0, 0, rates);
    Arc::new(move || Box::new(Rescaled { own: own(), scale: scale.clone() }))
}

struct Rescaled {
    own: Box<dyn Interpreter>,
    scale: ClockMap,
}

impl Rescaled {
    fn convert(
        &mut self,
        out: &mut Activities,
        add: impl FnOnce(&mut dyn Interpreter, &mut Activities),
    ) {
        let start = out.len();
        add(self.own.as_mut(), out);
        for (_, activity) in &mut out[start..] {
            match activity {
                Activity::HaltPolled { ticks }
                | Activity::HaltWaited { ticks }
                | Activity::TimerLate { ticks } => *ticks = self.scale.apply(*ticks),
                Activity::Device(it) => it.ticks = it.ticks.map(|ticks| self.scale.apply(ticks)),
                Activity::Irq { ticks: Some(ticks), .. } => {
                    *ticks = self.scale.apply((*ticks).into()).try_into().unwrap_or(u32::MAX);
                }
                _ => {}
            }
        }
    }
}

impl Interpreter for Rescaled {
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        self.convert(out, |own, out| own.interpret(event, out));
    }

    fn interpret_entry(&mut self, entry: &Entry<'_>, out: &mut Activities) {
        self.convert(out, |own, out| own.interpret_entry(entry, out));
    }

    fn interpret_batch(&mut self, batch: &Batch, out: &mut Activities) {
        self.convert(out, |own, out| own.interpret_batch(batch, out));
    }

    fn declare(&self, source: &mut crate::Source) {
        self.own.declare(source);
    }

    fn reset(&mut self) {
        self.own.reset();
    }

    fn save(&self) -> Option<Saved> {
        self.own.save()
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.own.restore(saved)
    }
}
