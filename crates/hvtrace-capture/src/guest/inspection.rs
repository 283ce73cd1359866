//! Holds a guest's recording to its limits, before any of it reaches the host's.

use std::io;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use hvtrace_formats::hvt::PACKED;
use hvtrace_model::{Place, Source};

use super::error::Excess;
use crate::sink::OwnedItem;
use crate::{Item, Plan, Report, Result, Sink, SourceId};

const MOST_SOURCES: usize = 16;
/// Of one guest, and of all together: half of what a file holds.
const MOST_TRACKS: usize = 2048;
const MOST_TRACKS_TOGETHER: usize = 32_768;
/// Above the most CPUs of a VM, and the rings of a process.
const PLACE_LIMIT: u32 = 8192;
/// Of a guest's sources together. A file's reader parses 256 MiB.
const MOST_METADATA_BYTES: usize = 4 << 20;
/// Each costs a reader memory for every event. Real events have two or three.
const MOST_MEANINGS: usize = 8;
/// A faster guest is made to wait, and loses events in its own buffers.
const BYTES_A_SECOND: f64 = (32 << 20) as f64;
/// So much time's worth may come at once.
const BURST: Duration = Duration::from_secs(2);
/// What any item counts as, besides its bytes.
const ITEM_BYTES: usize = 256;

/// What a guest's threads tell its drain.
pub(super) enum Message {
    Item(OwnedItem),
    /// The last message.
    End(Result<Report>),
}

/// One guest's part of the limits that the guests have together.
#[derive(Clone, Copy)]
pub(super) struct Share {
    tracks: usize,
    bytes: u64,
    chunks: u64,
}

impl Share {
    /// The guests get half of the plan's limits, so that none can end the host's recording early.
    pub fn of(plan: &Plan, guests: usize) -> Self {
        let parts = 2 * guests as u64;
        Self {
            tracks: MOST_TRACKS.min(MOST_TRACKS_TOGETHER / guests),
            bytes: plan.max_size.map_or(u64::MAX, |size| size.0 / parts),
            chunks: plan.max_chunks.map_or(u64::MAX, |chunks| chunks / parts),
        }
    }
}

/// A sink that passes a guest's items on, and fails at the first that breaks a limit.
pub(super) struct Inspection {
    out: SyncSender<Message>,
    share: Share,
    bytes: u64,
    chunks: u64,
    /// The size of the latest version of each source.
    metadata_bytes: Vec<usize>,
    /// When all that has come so far would have, at the greatest rate.
    paid_until: Instant,
}

impl Inspection {
    pub fn new(out: SyncSender<Message>, share: Share) -> Self {
        let paid_until = Instant::now();
        Self { out, share, bytes: 0, chunks: 0, metadata_bytes: Vec::new(), paid_until }
    }

    /// Returns the size of `item`.
    fn admit(&mut self, item: Item<'_>) -> Result<usize, Excess> {
        match item {
            Item::Source(id, source) => self.admit_source(id, source),
            Item::Track { track, .. } if track.0 >= self.share.tracks => {
                Err(Excess::Tracks(self.share.tracks))
            }
            Item::Track { place: Place::Cpu(number) | Place::Ring(number), .. }
                if number >= PLACE_LIMIT =>
            {
                Err(Excess::PlaceNumber(number))
            }
            // A small packed chunk can hold a great many events.
            Item::Track { encoding, .. } if encoding == PACKED.name => Err(Excess::PackedTrack),
            Item::Chunk { bytes, .. } => {
                self.bytes += bytes.len() as u64;
                self.chunks += 1;
                let fits = self.bytes <= self.share.bytes && self.chunks <= self.share.chunks;
                if fits { Ok(bytes.len()) } else { Err(Excess::Share) }
            }
            Item::Track { .. } | Item::Loss { .. } | Item::Mark { .. } | Item::End(_) => Ok(0),
        }
    }

    fn admit_source(&mut self, id: SourceId, source: &Source) -> Result<usize, Excess> {
        if id.0 >= MOST_SOURCES {
            return Err(Excess::Sources(MOST_SOURCES));
        }
        if source.schema.iter().any(|event| event.meanings.len() > MOST_MEANINGS) {
            return Err(Excess::Meanings(MOST_MEANINGS));
        }
        // As we would write it, which can be far more than the guest sent.
        let bytes = serde_json::to_vec(source).map_or(usize::MAX, |json| json.len());
        if id.0 >= self.metadata_bytes.len() {
            self.metadata_bytes.resize(id.0 + 1, 0);
        }
        self.metadata_bytes[id.0] = bytes.min(MOST_METADATA_BYTES + 1);
        if self.metadata_bytes.iter().sum::<usize>() > MOST_METADATA_BYTES {
            return Err(Excess::Metadata(MOST_METADATA_BYTES));
        }
        Ok(bytes)
    }

    fn slow_down(&mut self, bytes: usize) {
        let now = Instant::now();
        let cost = Duration::from_secs_f64((bytes + ITEM_BYTES) as f64 / BYTES_A_SECOND);
        self.paid_until = self.paid_until.max(now) + cost;
        if let Some(wait) = (self.paid_until - now).checked_sub(BURST) {
            std::thread::sleep(wait);
        }
    }
}

impl Sink for Inspection {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        let bytes = self.admit(item).map_err(io::Error::other)?;
        self.slow_down(bytes);
        self.out.send(Message::Item(item.into())).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Size, TrackId};

    fn refusal(item: Item<'_>) -> Option<String> {
        let plan = Plan { max_size: Some(Size(4000)), ..Plan::default() };
        let (sender, _receiver) = std::sync::mpsc::sync_channel(1);
        let outcome = Inspection::new(sender, Share::of(&plan, 2)).put(item);
        outcome.err().map(|error| error.to_string())
    }

    fn track(track: usize, cpu: u32, encoding: &'static str) -> Item<'static> {
        Item::Track { track: TrackId(track), source: SourceId(0), place: Place::Cpu(cpu), encoding }
    }

    #[test]
    fn each_limit_admits_what_is_within_it_and_names_what_is_not() {
        let small = Source::default();
        let large = Source { native: "x".repeat(MOST_METADATA_BYTES), ..Source::default() };
        let chunk = |bytes| Item::Chunk { track: TrackId(0), time: 0, bytes };
        for (within, beyond, words) in [
            (Item::Source(SourceId(15), &small), Item::Source(SourceId(16), &small), "16 sources"),
            (Item::Source(SourceId(0), &small), Item::Source(SourceId(0), &large), "4 MiB"),
            (track(2047, 0, "pool"), track(2048, 0, "pool"), "2048 tracks"),
            (track(0, 8191, "ftrace"), track(0, u32::MAX, "ftrace"), "numbered 4294967295"),
            (track(0, 0, "xen"), track(0, 0, "packed"), "no recorder makes"),
            (chunk(&[0; 1000]), chunk(&[0; 1001]), "its share"),
        ] {
            assert_eq!(refusal(within), None);
            assert!(refusal(beyond).is_some_and(|text| text.contains(words)), "{words}");
        }
    }
}
