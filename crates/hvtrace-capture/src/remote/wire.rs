//! Checksummed frames over a socket, a pipe or a serial line, with a time limit on every wait.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::error::Fault;

/// The longest payload: the limit of a Noise message.
pub(super) const MAX_PAYLOAD: usize = 65_535;
const MAGIC: &[u8; 3] = b"HVA";
/// Magic, kind, length, checksum.
const HEADER: usize = 12;
/// After this long, half a frame on a shared line is taken to be what a dead peer left.
const STALE: Duration = Duration::from_millis(500);

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Hello = 1,
    Welcome = 2,
    /// A reason, as plain text.
    Refusal = 3,
    /// Part of a session; encrypted if that has a key.
    Message = 4,
}

/// Both directions of a link.
pub(super) struct Wire {
    input: OwnedFd,
    output: OwnedFd,
    /// Bytes received, of which `start..end` are not yet taken.
    received: Box<[u8]>,
    start: usize,
    end: usize,
    /// Where the frame last returned starts.
    previous: usize,
    sending: Vec<u8>,
    /// When a byte last arrived.
    pub last_heard: Instant,
    /// How long a write may make no progress.
    pub write_limit: Duration,
    /// Skip what is no frame: a shell's greeting, or the rest of an earlier session.
    pub skips_noise: bool,
}

impl Wire {
    pub fn new(input: OwnedFd, output: OwnedFd, write_limit: Duration) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&input, true)?;
        rustix::io::ioctl_fionbio(&output, true)?;
        Ok(Self {
            input,
            output,
            received: vec![0; 4 * (HEADER + MAX_PAYLOAD)].into(),
            start: 0,
            end: 0,
            previous: 0,
            sending: Vec::new(),
            last_heard: Instant::now(),
            write_limit,
            skips_noise: false,
        })
    }

    /// A wire over one descriptor that goes both ways.
    pub fn duplex(both: impl Into<OwnedFd>, write_limit: Duration) -> io::Result<Self> {
        let both = both.into();
        Self::new(both.try_clone()?, both, write_limit)
    }

    /// Sends one frame of up to [`MAX_PAYLOAD`] bytes.
    pub fn send(&mut self, kind: Kind, payload: &[u8]) -> Result<(), Fault> {
        self.sending.clear();
        frame(kind as u8, payload, &mut self.sending);
        let mut rest = &self.sending[..];
        while !rest.is_empty() {
            match rustix::io::write(&self.output, rest) {
                Ok(written) => rest = &rest[written..],
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => match ready(&self.output, PollFlags::OUT, self.write_limit)? {
                    None => return Err(Fault::Stalled),
                    Some(flags) if flags.contains(PollFlags::HUP) => return Err(Fault::Closed),
                    Some(_) => {}
                },
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// The next frame, or `None` if none is whole within `limit`.
    pub fn receive(&mut self, limit: Duration) -> Result<Option<(Kind, &[u8])>, Fault> {
        let deadline = Instant::now() + limit;
        let mut late = false;
        loop {
            match parse(&self.received[self.start..self.end]) {
                Ok(Some((kind, length))) => {
                    self.previous = self.start;
                    self.start += HEADER + length;
                    return Ok(Some((kind, &self.received[self.previous + HEADER..self.start])));
                }
                Err(_) if self.skips_noise => self.start += 1,
                Err(fault) => return Err(fault),
                Ok(None) if late => return Ok(None),
                Ok(None) => {
                    let left = deadline.saturating_duration_since(Instant::now());
                    late = left.is_zero();
                    let partial = self.skips_noise && self.start < self.end;
                    if !self.fill(if partial { left.min(STALE) } else { left })? {
                        while partial && self.last_heard.elapsed() >= STALE && self.is_partial() {
                            self.start += 1;
                        }
                    }
                }
            }
        }
    }

    /// Puts back the frame that `receive` has just returned.
    pub fn unread(&mut self) {
        self.start = self.previous;
    }

    fn is_partial(&self) -> bool {
        self.start < self.end && !matches!(parse(&self.received[self.start..self.end]), Ok(Some(_)))
    }

    /// Reads what comes within `limit`, and says whether anything did.
    fn fill(&mut self, limit: Duration) -> Result<bool, Fault> {
        if self.received.len() - self.end < HEADER + MAX_PAYLOAD || self.start == self.end {
            self.received.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        if !limit.is_zero() && ready(&self.input, PollFlags::IN, limit)?.is_none() {
            return Ok(false);
        }
        match rustix::io::read(&self.input, &mut self.received[self.end..]) {
            Ok(0) => Err(Fault::Closed),
            Ok(count) => {
                self.end += count;
                self.last_heard = Instant::now();
                Ok(true)
            }
            Err(Errno::AGAIN | Errno::INTR) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }
}

/// Appends a frame to `out`.
pub(super) fn frame(kind: u8, payload: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(MAGIC);
    out.push(kind);
    out.extend((payload.len() as u32).to_le_bytes());
    out.extend(checksum(&out[start..], payload).to_le_bytes());
    out.extend_from_slice(payload);
}

fn checksum(header: &[u8], payload: &[u8]) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    sum.update(&header[..8]);
    sum.update(payload);
    sum.finalize()
}

/// The kind and payload length of the frame that `bytes` start with, if all of it is there.
fn parse(bytes: &[u8]) -> Result<Option<(Kind, usize)>, Fault> {
    if bytes.iter().zip(MAGIC).any(|(byte, expected)| byte != expected) {
        return Err(Fault::Garbage);
    }
    let Some((header, rest)) = bytes.split_first_chunk::<HEADER>() else { return Ok(None) };
    let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
    let kinds = [Kind::Hello, Kind::Welcome, Kind::Refusal, Kind::Message];
    let kind = kinds.into_iter().find(|&kind| kind as u8 == header[3]).ok_or(Fault::Garbage)?;
    let length = word(1) as usize;
    match rest.get(..length) {
        _ if length > MAX_PAYLOAD => Err(Fault::FrameTooLong { bytes: length, limit: MAX_PAYLOAD }),
        None => Ok(None),
        Some(payload) if checksum(header, payload) == word(2) => Ok(Some((kind, length))),
        Some(_) => Err(Fault::Damaged),
    }
}

/// Waits for `wanted`; `None` if `limit` passes first. A signal counts as being ready.
pub(super) fn ready(
    fd: impl AsFd,
    wanted: PollFlags,
    limit: Duration,
) -> Result<Option<PollFlags>, Errno> {
    let mut fds = [PollFd::new(&fd, wanted)];
    match poll(&mut fds, Timespec::try_from(limit).ok().as_ref()) {
        Ok(0) => Ok(None),
        Ok(_) | Err(Errno::INTR) => Ok(Some(fds[0].revents())),
        Err(errno) => Err(errno),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn a_frame_is_found_behind_noise_and_half_a_frame() {
        let (mut near, far) = UnixStream::pair().unwrap();
        near.write_all(b"login: HVA\x04\xff\xff\0\0half of a long frame").unwrap();
        Wire::duplex(near.try_clone().unwrap(), LONG).unwrap().send(Kind::Hello, b"hi").unwrap();
        let mut far = Wire::duplex(far, LONG).unwrap();
        assert!(matches!(far.receive(LONG), Err(Fault::Garbage)));
        far.skips_noise = true;
        assert_eq!(far.receive(LONG).unwrap(), Some((Kind::Hello, &b"hi"[..])));
    }

    #[test]
    fn no_flipped_bit_gives_a_frame() {
        let (near, _far) = UnixStream::pair().unwrap();
        let mut wire = Wire::duplex(near, LONG).unwrap();
        wire.send(Kind::Message, b"payload").unwrap();
        assert!(matches!(parse(&wire.sending), Ok(Some((Kind::Message, 7)))));
        for bit in 0..wire.sending.len() * 8 {
            let mut bytes = wire.sending.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(!matches!(parse(&bytes), Ok(Some(_))), "bit {bit}");
        }
    }
}
