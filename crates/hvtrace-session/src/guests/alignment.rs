//! How a guest was put on its host's clock, or why it could not be.

use std::time::Duration;

use hvtrace_model::{Clock, Ticks, count, counted, listed};

/// How one guest was put on its host's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alignment {
    /// The label of its VM.
    pub vm: String,
    /// Where the relation between the clocks came from.
    pub basis: Basis,
    /// Its events between their vCPU's first exit and its last entry.
    pub checked: u64,
    /// Those of them that fall between an entry and the next exit.
    pub in_guest_mode: u64,
    /// The most ticks by which any other misses guest mode.
    pub deepest_stray: Ticks,
}

/// See [`Alignment::basis`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// A recorder stored it.
    Stored,
    /// It was fitted to the events.
    Fitted {
        /// Any other relation that fits as well is within this many of the host's ticks.
        bound: Ticks,
    },
}

impl Alignment {
    /// One sentence about the guest's file, with no full stop. `clock` is the host's.
    pub(super) fn sentence(&self, clock: &Clock) -> String {
        let basis = match self.basis {
            Basis::Stored => "by the stored clock offset".into(),
            Basis::Fitted { bound } => {
                format!("by a fit of its events, to within {}", spelled(bound, clock))
            }
        };
        let proof = match self.checked {
            0 => "the host has no entries and exits in that time to check it by".into(),
            checked => format!(
                "{} of {} checked fall in guest mode",
                count(self.in_guest_mode),
                counted(checked, "event")
            ),
        };
        let others = match self.deepest_stray {
            0 => String::new(),
            ticks => format!(", and the others within {} of it", spelled(ticks, clock)),
        };
        format!("it is the guest of {}, aligned {basis}; {proof}{others}", self.vm)
    }
}

fn spelled(ticks: Ticks, clock: &Clock) -> String {
    match clock.seconds(ticks) {
        Some(seconds) => {
            format!("{:.1?}", Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        None => format!("{} ticks", count(ticks)),
    }
}

/// Why a guest has no place on its host's clock.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unaligned {
    /// The guest's file is empty.
    #[error("it has no event of a CPU")]
    NoEvents,
    /// Nothing is stored, and there is nothing to fit the guest to.
    #[error("the host's trace has no vCPU with entries and exits")]
    NoVcpus,
    /// The VM that was named is none of these.
    #[error("the host's trace has no such VM; it has {}", listed(.0))]
    NoSuchVm(Vec<String>),
    /// Only one of the clocks has a rate.
    #[error("the rate of one of the clocks is not known")]
    UnknownRate,
    /// Every offset puts some event outside guest mode.
    #[error(
        "at no offset do its events fall between a vCPU's entries and exits. It is from another \
         run, or under half of the shorter recording overlaps the other"
    )]
    NoFit,
    /// Several offsets fit, or one that might do so by luck.
    #[error(
        "its events and the host's exits do not single out one offset between the clocks. It is \
         from another run, or the recordings are too short or too regular"
    )]
    Ambiguous,
    /// It fits each of these.
    #[error("it fits more than one VM: {}", listed(.0))]
    SeveralVms(Vec<String>),
    /// Another file is the guest of this VM already.
    #[error("{0} has a guest's trace already")]
    Taken(String),
}
