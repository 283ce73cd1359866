//! How far back the facts of each piece reach, for the questions that follow something from its
//! beginning to its end.

use serde::{Deserialize, Serialize};

use crate::facts::{Sleep, StateSpan};
use crate::ids::PerTask;
use crate::time::Moment;

/// Something that ties pieces together: a question about it must read both of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    /// A delay, which is explained from all that happened during it.
    Delay,
    /// An exit, a call or an interrupt. Its first event decides whether a filter takes it.
    Selection,
    /// The time from one stack sample to the next on the same lane.
    Sampling,
    /// A task's work, from the end of a sleep that it chose to the start of the next.
    Work,
}

impl Tie {
    const COUNT: usize = Self::Work as usize + 1;
}

/// For each sort of tie, the beginning of the earliest that reaches into one piece from before it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Beginnings([Option<Moment>; Tie::COUNT]);

impl Beginnings {
    pub fn of(&self, tie: Tie) -> Option<Moment> {
        self.0[tie as usize]
    }
}

/// Finds the [`Beginnings`] of each piece during a first pass.
pub(super) struct Ties {
    /// The time of the checkpoint at which the present piece begins.
    piece_start: Moment,
    present: Beginnings,
    earlier: Vec<Beginnings>,
    /// By lane.
    last_samples: Vec<Option<Moment>>,
    last_woken: PerTask<Option<Moment>>,
}

impl Ties {
    pub fn new(lanes: usize) -> Self {
        Self {
            piece_start: Moment::default(),
            present: Beginnings::default(),
            earlier: Vec::new(),
            last_samples: vec![None; lanes],
            last_woken: PerTask::default(),
        }
    }

    pub fn begin_piece(&mut self, time: Moment) {
        self.piece_start = time;
        self.earlier.push(std::mem::take(&mut self.present));
    }

    /// One that begins at the checkpoint's own time counts: its first activity may lie before that.
    #[inline(always)]
    pub fn add(&mut self, tie: Tie, beginning: Moment) {
        if beginning <= self.piece_start {
            let earliest = self.present.0[tie as usize].get_or_insert(beginning);
            *earliest = beginning.min(*earliest);
        }
    }

    /// A deep stack takes several records, of which each but the first `continues` its sample.
    pub fn add_sample(&mut self, lane: usize, time: Moment, continues: bool) {
        if let Some(last) = self.last_samples[lane] {
            self.add(Tie::Sampling, last);
        }
        if !continues {
            self.last_samples[lane] = Some(time);
        }
    }

    #[inline]
    pub fn add_span(&mut self, span: &StateSpan) {
        if span.sleep == Some(Sleep::Chosen) {
            *self.last_woken.entry(span.task) = Some(span.period.end);
        } else if let Some(&Some(woken)) = self.last_woken.get(span.task) {
            self.add(Tie::Work, woken);
        }
    }

    /// Those of every piece.
    pub fn finish(mut self) -> Vec<Beginnings> {
        self.earlier.push(self.present);
        self.earlier
    }
}
