//! Why guests cannot be recorded, and which limit one has broken.

/// Why a recording with guests cannot start, or why one guest's part is cut short.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum GuestError {
    #[error("a guest is recorded beside its host, and nothing of the host is being recorded")]
    NoHost,
    #[error("the guest {0} is named twice")]
    NamedTwice(String),
    #[error("at most {0} guests can be recorded at once")]
    TooMany(usize),
    #[error("the guest {vm}: {why}")]
    BadAddress { vm: String, why: String },
    #[error("it had not sent all in time when the recording ended")]
    Late,
}

/// A limit that a guest has broken.
#[derive(Debug, thiserror::Error)]
pub(super) enum Excess {
    #[error("it has more than {0} sources")]
    Sources(usize),
    #[error("it has more than {0} tracks")]
    Tracks(usize),
    #[error("it has a CPU or ring numbered {0}")]
    PlaceNumber(u32),
    #[error("it has a track that no recorder makes")]
    PackedTrack,
    #[error("its metadata is over {} MiB", .0 >> 20)]
    Metadata(usize),
    #[error("one of its events has more than {0} meanings")]
    Meanings(usize),
    #[error("it has used up its share of the limit on the recording's size")]
    Share,
}
