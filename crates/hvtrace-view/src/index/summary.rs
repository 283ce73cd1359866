//! Spans, and what is kept of a run of them that is too short to draw one by one.

use hvtrace_model::{RunState, Ticks};
use serde::{Deserialize, Serialize};

/// Something on the timeline. Times count from the start of the trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: Ticks,
    pub end: Ticks,
    /// What it is; see [`Kind`].
    pub key: u64,
}

/// What a row shows, which says how to read its keys. A name is an index in the layout's `names`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "LayerKind"))]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Who held a CPU: [`UNKNOWN`], [`SWITCHING`], or a task plus [`FIRST_TASK`]. Idle time is left out.
    Holders,
    /// `name << 3 | state`.
    States,
    /// `name << 2`, plus 1 in the VMM and 2 while polling.
    Exits,
    /// Arrows that arrive: `sender << 3 | kind`, plus 4 if the sender is a lane and no task.
    Links,
    /// The same arrows where they leave: `target << 3 | kind`.
    Sent,
    /// `name << 3 | condition`, plus 4 if it is inferred.
    Conditions,
    /// The value with its sign bit flipped, which keeps the order.
    Counter,
    /// A name, as for all that follow.
    Interrupts,
    /// Requests to a disk, which may overlap.
    Requests,
    /// A CPU's sleep states.
    IdleStates,
    Calls,
    Marks,
    Accesses,
    Signals,
    Transfers,
    Gaps,
}

pub const UNKNOWN: u64 = 0;
pub const SWITCHING: u64 = 1;
pub const FIRST_TASK: u64 = 2;
pub const SIGN: u64 = 1 << 63;

impl Kind {
    pub fn has_shares(self) -> bool {
        matches!(self, Self::Holders | Self::States)
    }

    /// Arrows are never summed up: they are drawn one by one, or not at all.
    pub fn is_arrows(self) -> bool {
        matches!(self, Self::Links | Self::Sent)
    }

    /// How much a span deserves to stay visible when it is far narrower than a pixel.
    #[inline]
    fn weight(self, span: &Span) -> u64 {
        match self {
            Self::Counter => span.key,
            Self::States if span.key & 7 != RunState::Runnable as u64 => 0,
            _ => span.end - span.start,
        }
    }
}

/// One or more spans.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub start: Ticks,
    pub end: Ticks,
    pub count: u64,
    /// The sum of their lengths.
    pub busy: Ticks,
    /// The one with the greatest [`Kind::weight`].
    pub peak: Span,
}

impl Summary {
    #[inline]
    pub fn of(span: &Span) -> Self {
        let Span { start, end, .. } = *span;
        Self { start, end, count: 1, busy: end - start, peak: *span }
    }

    /// Of at least one span.
    #[inline]
    pub fn of_all(kind: Kind, spans: &[Span]) -> Self {
        let (mut all, mut heaviest) = (Self { busy: 0, ..Self::of(&spans[0]) }, (0, 0));
        for (index, span) in spans.iter().enumerate() {
            (all.start, all.end) = (all.start.min(span.start), all.end.max(span.end));
            all.busy = all.busy.wrapping_add(span.end - span.start);
            let weight = kind.weight(span);
            heaviest =
                std::hint::select_unpredictable(weight > heaviest.0, (weight, index), heaviest);
        }
        Self { count: spans.len() as u64, peak: spans[heaviest.1], ..all }
    }

    #[inline]
    pub fn merge(&mut self, kind: Kind, other: &Self) {
        if self.count == 0 {
            *self = *other;
            return;
        }
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        self.count = self.count.saturating_add(other.count);
        self.busy = self.busy.saturating_add(other.busy);
        if kind.weight(&other.peak) > kind.weight(&self.peak) {
            self.peak = other.peak;
        }
    }
}

/// The ticks of each state; or of unknown time, and then of the four holders that took the most.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shares(pub [(u32, f32); 5]);

impl Shares {
    #[inline]
    pub fn add_span(&mut self, kind: Kind, span: &Span) {
        let key = if kind == Kind::States { span.key & 7 } else { span.key };
        self.add(kind, key as u32, (span.end - span.start) as f32);
    }

    #[inline]
    fn add(&mut self, kind: Kind, key: u32, ticks: f32) {
        let slots = &mut self.0;
        if kind == Kind::States || u64::from(key) == UNKNOWN {
            let slot = &mut slots[key.min(4) as usize];
            *slot = (key, slot.1 + ticks);
        } else if let Some(slot) = slots[1..].iter_mut().find(|slot| slot.0 == key) {
            slot.1 += ticks;
        } else if let Some(least) = slots[1..].iter_mut().min_by(|a, b| a.1.total_cmp(&b.1))
            && least.1 < ticks
        {
            *least = (key, ticks);
        }
    }

    pub fn merge(&mut self, kind: Kind, other: &Self) {
        other.used().for_each(|(key, ticks)| self.add(kind, key, ticks));
    }

    pub fn used(&self) -> impl Iterator<Item = (u32, f32)> {
        self.0.into_iter().filter(|slot| slot.1 > 0.0)
    }
}
