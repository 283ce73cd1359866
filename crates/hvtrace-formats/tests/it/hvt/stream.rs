//! Reading as the bytes arrive.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use hvtrace_formats::hvt::{Codec, Item, PACKED, Stream, Writer};
use hvtrace_formats::testing::OwnedEntry;
use hvtrace_model::{Batch, Diagnostics, Mark, Place};

use super::damage::check;
use super::recording::{self, bytes, frames};
use crate::input::Trickle;

fn read_all(reader: impl Read) -> (Vec<Vec<OwnedEntry>>, Diagnostics) {
    let (mut stream, mut batch) = (Stream::new("pipe", reader), Batch::default());
    let mut tracks = vec![Vec::new(); 2];
    while let Some(item) = stream.read(&mut batch).unwrap() {
        if let Item::Entries(track) = item {
            tracks[track].extend(batch.iter().map(OwnedEntry::from));
        }
    }
    (tracks, stream.diagnostics().clone())
}

#[test]
fn one_byte_at_a_time_gives_what_the_file_gives() {
    let whole = bytes(Codec::Zstd);
    let (tracks, log) = read_all(Trickle(&whole));
    assert_eq!((tracks, log.all()), (super::tracks(&super::open(&whole)), vec![]));
}

#[test]
fn a_cut_or_a_flipped_bit_anywhere_costs_only_its_chunk() {
    let whole = bytes(Codec::Lz4);
    let frames = frames(&whole);
    // Before the first chunk lies the only metadata that a stream can have for it.
    for at in frames[0][0].start..whole.len() {
        let (tracks, log) = read_all(&whole[..at]);
        check(&tracks, |cpu, round| frames[cpu][round].end <= at, at);
        assert!(log.is_truncated());

        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        let (tracks, log) = read_all(flipped.as_slice());
        check(&tracks, |cpu, round| !frames[cpu][round].contains(&at), at);
        assert!(log.is_damaged());
    }
}

#[test]
fn a_socket_gives_each_flush_at_once_and_survives_timeouts() {
    let (mut near, far) = UnixStream::pair().unwrap();
    far.set_nonblocking(true).unwrap();
    let (mut stream, mut batch) = (Stream::new("socket", far), Batch::default());
    let mut writer = Writer::new(Vec::new(), Codec::Lz4).unwrap();
    let mut source = recording::source();
    let id = writer.add_source(&source).unwrap();
    let track = writer.add_track(id, Place::Ring(3), PACKED.name).unwrap();
    writer.mark(track, 50, Mark::Complete).unwrap();
    writer.flush().unwrap();
    source.name = "renamed".into();
    writer.update_source(id, &source).unwrap();
    writer.flush().unwrap();

    let (most, last) = writer.get_ref().split_at(writer.get_ref().len() - 1);
    near.write_all(most).unwrap();
    let items = [(); 3].map(|()| stream.read(&mut batch).unwrap().unwrap());
    let begun = Item::Track { track: 0, source: 0, place: Place::Ring(3) };
    assert_eq!(items, [Item::Source(0), begun, Item::Entries(0)]);
    assert_eq!(batch.get(0).map(OwnedEntry::from), Some(OwnedEntry::Mark(50, Mark::Complete)));
    assert_eq!(stream.read(&mut batch).unwrap_err().kind(), io::ErrorKind::WouldBlock);
    near.write_all(last).unwrap();
    assert_eq!(stream.read(&mut batch).unwrap(), Some(Item::Source(0)));
    assert_eq!(stream.source(0).unwrap().name, "renamed");
}
