//! One entry of a track: an event that the producer logged, or a mark about the track itself.

use crate::{EventType, TaskKey, Ticks};

/// What a track holds at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    /// A record of the producer's.
    Event(Event<'a>),
    /// Something known about the track at this time.
    Mark(Ticks, Mark),
}

impl Entry<'_> {
    /// When it happened.
    #[inline]
    pub fn time(&self) -> Ticks {
        match *self {
            Self::Event(Event { time, .. }) | Self::Mark(time, _) => time,
        }
    }
}

/// A record, undecoded. [`crate::Schema::get`] gives its name and fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// As the producer stamped it, even if that is earlier than the event before.
    pub time: Ticks,
    /// Its position among all that the track's writer logged, lost events included.
    pub seq: u64,
    /// The source's number for its type.
    pub id: u32,
    /// The bytes of its fields.
    pub payload: &'a [u8],
}

/// A fact about a track. Marks are not counted as events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Events are missing from here until the next [`Mark::Lost`].
    Losing,
    /// Ends a gap, and says how many events fell in it, if that is known.
    Lost(Option<u64>),
    /// Events were lost before the track's first one.
    LostBefore(Option<u64>),
    /// The events that say who runs were switched off (`true`) or on again.
    Masked(bool),
    /// This thread logs the events that follow.
    Writer(TaskKey),
    /// The track is complete up to this time. It keeps a quiet live track from stalling others.
    Complete,
}

impl Mark {
    /// The mark as a record: an id from [`EventType::ID_LIMIT`] up, and one number.
    pub fn encode(self) -> (u32, u64) {
        let (kind, argument) = match self {
            Self::Losing => (0, 0),
            Self::Lost(count) => (1, count.unwrap_or(u64::MAX)),
            Self::LostBefore(count) => (2, count.unwrap_or(u64::MAX)),
            Self::Masked(on) => (3, on.into()),
            Self::Writer(task) => (4, task.to_bits()),
            Self::Complete => (5, 0),
        };
        (EventType::ID_LIMIT + kind, argument)
    }

    /// The inverse of [`Mark::encode`]; `None` for an id that is no known mark.
    pub fn decode(id: u32, argument: u64) -> Option<Self> {
        let count = (argument != u64::MAX).then_some(argument);
        Some(match id.checked_sub(EventType::ID_LIMIT)? {
            0 => Self::Losing,
            1 => Self::Lost(count),
            2 => Self::LostBefore(count),
            3 => Self::Masked(argument != 0),
            4 => Self::Writer(TaskKey::from_bits(argument)),
            5 => Self::Complete,
            _ => return None,
        })
    }
}
