//! Takes `.hvt` bytes apart into what their writer was given, without decoding the chunks.

use std::io::{self, Read};

use hvtrace_model::{Diagnostics, Mark, Place, Source, Ticks};

use super::frame::{self, HEADER_BYTES, Header, PREAMBLE_BYTES, kind};
use super::metadata::{self, RECORDING};
use super::parts::{self, Part};
use crate::ENCODINGS;

/// One call of a [`super::Writer`]. Sources and tracks are numbered from 0 in the order in which
/// they come, and none is named before it has come.
#[allow(missing_docs)]
pub enum Call<'a> {
    Source(usize, &'a Source),
    Track { track: usize, source: usize, place: Place, encoding: &'static str },
    Chunk { track: usize, time: Ticks, bytes: &'a [u8] },
    Loss { track: usize, since: Option<Ticks>, until: Ticks, count: Option<u64> },
    Mark { track: usize, time: Ticks, mark: Mark },
    End(usize),
}

/// Gives `take` all that `reader` has. It is for a link that spoils nothing, so damage is an error;
/// but the bytes may stop anywhere.
pub fn relay(reader: impl Read, take: impl FnMut(Call<'_>) -> io::Result<()>) -> io::Result<()> {
    match frames(reader, take) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        outcome => outcome,
    }
}

fn frames(
    mut reader: impl Read,
    mut take: impl FnMut(Call<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let invalid = |why: String| io::Error::new(io::ErrorKind::InvalidData, why);
    let damaged = || invalid("the recording is damaged".into());
    let (mut head, log) = ([0; HEADER_BYTES], Diagnostics::default());
    reader.read_exact(&mut head[..PREAMBLE_BYTES])?;
    frame::has_preamble(&head).map_err(invalid)?.then_some(()).ok_or_else(damaged)?;
    let (mut sources, mut tracks, mut stored, mut plain) = (0, 0, Vec::new(), Vec::new());
    loop {
        reader.read_exact(&mut head)?;
        let header = Header::parse(&head).ok_or_else(damaged)?;
        stored.resize(header.stored_bytes as usize, 0);
        reader.read_exact(&mut stored)?;
        let (source, track) = (usize::from(header.label.source), header.label.track as usize);
        match header.kind {
            _ if !header.matches(&stored) => return Err(damaged()),
            kind::METADATA if header.label.source == RECORDING => {}
            kind::METADATA if source <= sources => {
                sources = sources.max(source + 1);
                let described = metadata::parse(&header, 0, &stored, &log).ok_or_else(damaged)?;
                take(Call::Source(source, &described))?;
            }
            kind::TRACK_BEGIN if source < sources && track == tracks => {
                let known =
                    ENCODINGS.iter().find(|it| it.name.as_bytes() == header.label.encoding());
                let newer = || invalid("the recording needs a newer hvtrace".into());
                let (encoding, place) = (known.ok_or_else(newer)?.name, header.label.place());
                tracks += 1;
                take(Call::Track { track, source, place, encoding })?;
            }
            kind::CHUNK if track < tracks && header.unpack(0, &stored, &mut plain, &log) => {
                let mut at = 0;
                while at < plain.len() {
                    take(match parts::read(&plain, &mut at).map_err(invalid)? {
                        Part::Data(range) => {
                            Call::Chunk { track, time: header.first, bytes: &plain[range] }
                        }
                        Part::Mark(time, mark) => Call::Mark { track, time, mark },
                        Part::Loss { since, until, count } => {
                            Call::Loss { track, since, until, count }
                        }
                        Part::Standing { .. } | Part::Unknown => continue,
                    })?;
                }
            }
            kind::TRACK_END if track < tracks => take(Call::End(track))?,
            kind::METADATA | kind::TRACK_BEGIN | kind::CHUNK | kind::TRACK_END => {
                return Err(damaged());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Codec, Writer};
    use super::*;

    fn calls(bytes: &[u8]) -> io::Result<Vec<String>> {
        let mut told = Vec::new();
        let tell = |call: Call<'_>| match call {
            Call::Source(_, source) => source.name.clone(),
            Call::Track { place, encoding, .. } => format!("{place:?} {encoding}"),
            Call::Chunk { bytes, .. } => format!("{} x {}", bytes.len(), bytes[bytes.len() - 1]),
            Call::Loss { until, count, .. } => format!("{count:?} until {until}"),
            Call::Mark { time, mark, .. } => format!("{mark:?} at {time}"),
            Call::End(track) => format!("end {track}"),
        };
        relay(bytes, |call| {
            told.push(tell(call));
            Ok(())
        })?;
        Ok(told)
    }

    #[test]
    fn small_and_large_chunks_come_back_among_their_marks() {
        for codec in [Codec::None, Codec::Lz4] {
            let mut writer = Writer::new(Vec::new(), codec).unwrap();
            let source = writer.add_source(&Source::new("a", "xen")).unwrap();
            let track = writer.add_track(source, Place::Cpu(3), crate::xen::ENCODING.name).unwrap();
            writer.chunk(track, 1, &[1; 8]).unwrap();
            writer.mark(track, 2, Mark::Masked(true)).unwrap();
            writer.chunk(track, 3, &[2; 70_000]).unwrap();
            writer.loss(track, None, 4, Some(5)).unwrap();
            let mut bytes = writer.finish().unwrap();
            let mut told = calls(&bytes).unwrap();
            told.retain(|call| call != "a");
            let expected =
                "Cpu(3) xen, 8 x 1, Masked(true) at 2, 70000 x 2, Some(5) until 4, end 0";
            assert_eq!(told.join(", "), expected);

            let middle = bytes.len() / 2;
            assert!(calls(&bytes[..middle]).is_ok_and(|told| !told.contains(&"end 0".into())));
            bytes[middle] ^= 1;
            assert_eq!(calls(&bytes).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}
