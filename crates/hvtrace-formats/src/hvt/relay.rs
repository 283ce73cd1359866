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
/// but the bytes may stop anywhere. A frame of over `frame_limit` bytes, packed or not, is an error too.
pub fn relay(
    reader: impl Read,
    frame_limit: Option<u32>,
    mut take: impl FnMut(Call<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut relay =
        Relay { reader, frame_limit, sources: 0, tracks: 0, stored: Vec::new(), plain: Vec::new() };
    match relay.run(&mut take) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        outcome => outcome,
    }
}

type Taker<'a> = &'a mut dyn FnMut(Call<'_>) -> io::Result<()>;

struct Relay<R> {
    reader: R,
    frame_limit: Option<u32>,
    /// How many have come so far.
    sources: usize,
    tracks: usize,
    /// The body of the last frame, and the same unpacked.
    stored: Vec<u8>,
    plain: Vec<u8>,
}

impl<R: Read> Relay<R> {
    /// It ends with an error, which at the end of the bytes is `UnexpectedEof`.
    fn run(&mut self, take: Taker<'_>) -> io::Result<()> {
        let mut head = [0; HEADER_BYTES];
        self.reader.read_exact(&mut head[..PREAMBLE_BYTES])?;
        if !frame::has_preamble(&head).map_err(invalid)? {
            return Err(damaged());
        }
        loop {
            self.reader.read_exact(&mut head)?;
            let header = Header::parse(&head).ok_or_else(damaged)?;
            match header.kind {
                kind::METADATA if header.label.source != RECORDING => self.source(&header, take)?,
                kind::TRACK_BEGIN => self.track(&header, take)?,
                kind::CHUNK => self.chunk(&header, take)?,
                kind::TRACK_END => {
                    self.read_body(&header)?;
                    take(Call::End(self.known_track(&header)?))?;
                }
                // The index, which may be large, or a frame of a later version.
                _ => {
                    let mut body = self.reader.by_ref().take(header.stored_bytes.into());
                    io::copy(&mut body, &mut io::sink())?;
                }
            }
        }
    }

    fn read_body(&mut self, header: &Header) -> io::Result<()> {
        let bytes = header.stored_bytes.max(header.plain_bytes);
        if let Some(limit) = self.frame_limit.filter(|&limit| bytes > limit) {
            return Err(invalid(format!("a frame of {bytes} bytes is over the limit of {limit}")));
        }
        self.stored.resize(header.stored_bytes as usize, 0);
        self.reader.read_exact(&mut self.stored)?;
        if header.matches(&self.stored) { Ok(()) } else { Err(damaged()) }
    }

    fn known_track(&self, header: &Header) -> io::Result<usize> {
        let track = header.label.track as usize;
        if track < self.tracks { Ok(track) } else { Err(damaged()) }
    }

    fn source(&mut self, header: &Header, take: Taker<'_>) -> io::Result<()> {
        self.read_body(header)?;
        let number = usize::from(header.label.source);
        if number > self.sources {
            return Err(damaged());
        }
        self.sources = self.sources.max(number + 1);
        let source = metadata::parse(header, 0, &self.stored, &Diagnostics::default());
        take(Call::Source(number, &source.ok_or_else(damaged)?))
    }

    fn track(&mut self, header: &Header, take: Taker<'_>) -> io::Result<()> {
        self.read_body(header)?;
        let label = &header.label;
        let source = usize::from(label.source);
        let track = label.track as usize;
        if source >= self.sources || track != self.tracks {
            return Err(damaged());
        }
        let Some(encoding) = ENCODINGS.iter().find(|it| it.name.as_bytes() == label.encoding())
        else {
            return Err(invalid("the recording needs a newer hvtrace".into()));
        };
        self.tracks += 1;
        take(Call::Track { track, source, place: label.place(), encoding: encoding.name })
    }

    fn chunk(&mut self, header: &Header, take: Taker<'_>) -> io::Result<()> {
        self.read_body(header)?;
        let track = self.known_track(header)?;
        if !header.unpack(0, &self.stored, &mut self.plain, &Diagnostics::default()) {
            return Err(damaged());
        }
        let mut at = 0;
        while at < self.plain.len() {
            take(match parts::read(&self.plain, &mut at).map_err(invalid)? {
                Part::Data(range) => {
                    Call::Chunk { track, time: header.first, bytes: &self.plain[range] }
                }
                Part::Mark(time, mark) => Call::Mark { track, time, mark },
                Part::Loss { since, until, count } => Call::Loss { track, since, until, count },
                Part::Standing { .. } | Part::Unknown => continue,
            })?;
        }
        Ok(())
    }
}

fn invalid(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

fn damaged() -> io::Error {
    invalid("the recording is damaged".into())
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
        relay(bytes, None, |call| {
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

            let refusal = relay(&bytes[..], Some(65_536), |_| Ok(())).unwrap_err();
            assert!(refusal.to_string().contains("over the limit"), "{refusal}");

            let middle = bytes.len() / 2;
            assert!(calls(&bytes[..middle]).is_ok_and(|told| !told.contains(&"end 0".into())));
            bytes[middle] ^= 1;
            assert_eq!(calls(&bytes).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}
