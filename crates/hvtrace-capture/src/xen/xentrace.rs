//! Recording in xentrace's own format, which has Xen's records and nothing else.

use std::fs::File;
use std::io::{Seek, Write};
use std::time::{Duration, Instant};

use hvtrace_formats::output::Claim;

use super::error::{Result, XenError, during};
use super::pass::{self, Newest, Space};
use super::ring::Ring;
use super::session::{Leave, Session, XenOptions};

const DEFAULT_PAGES: u32 = 32;
/// A signal that arrives just before a sleep does not end it, so long sleeps are cut up.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// The flags of xentrace.
#[derive(Clone, Debug, Default)]
pub struct XentraceOptions {
    /// What to trace.
    pub xen: XenOptions,
    /// The longest sleep between looks at the buffers. Xen ends it early when one is half full.
    pub poll: Duration,
    /// Drop what the buffers hold at the start.
    pub discard: bool,
    /// Leave it to another program to switch tracing on.
    pub start_disabled: bool,
    /// Leave tracing on, and the masks set, at the end.
    pub keep_tracing: bool,
    /// Stop after this long.
    pub time_limit: Option<Duration>,
    /// Hold records back until there are this many.
    pub threshold: u64,
    /// Keep only this many of the newest bytes, and write them at the end.
    pub memory_bytes: Option<usize>,
    /// Stop before the disk has less than this many MiB free.
    pub reserve_mib: u64,
}

/// A recording in xentrace's format. It holds the buffers before it needs a file, so that a
/// failure to get them leaves an older file of that name alone.
pub struct Xentrace {
    session: Session,
    rings: Vec<Ring>,
    options: XentraceOptions,
}

impl Xentrace {
    /// Takes the trace buffers, allocating them if need be.
    pub fn open(options: XentraceOptions) -> Result<Self> {
        let (session, rings) = Session::claim(&options.xen, DEFAULT_PAGES)?;
        Ok(Self { session, rings, options })
    }

    /// What differs from what was asked for.
    pub fn warnings(&self) -> &[String] {
        &self.session.warnings
    }

    /// Records until `stop` says so or the time is up. After an error, `file` still ends with a whole window.
    /// The first window confirms `claim`.
    pub fn record(self, file: File, claim: Claim, stop: impl Fn() -> bool) -> Result<()> {
        let Self { mut session, mut rings, options } = self;
        if options.discard || options.start_disabled {
            session.xen.set_tracing(false)?;
        }
        if options.discard {
            rings.iter_mut().try_for_each(|ring| ring.discard().map(drop))?;
        }
        let all = rings.len();
        rings.retain(|ring| options.xen.cpus.contains(ring.cpu()));
        let takes_all = rings.len() == all;
        session.set_masks(&options.xen)?;
        session.leave().tracing = Some(false);
        if options.keep_tracing {
            *session.leave() = Leave::default();
        }

        let mut output = Output::new(file, claim, &options);
        let mut space = Space::default();
        let mut drain = || output.add(space.drain(&mut rings)?);
        if !options.start_disabled {
            session.xen.set_tracing(true)?;
        }
        let end = options.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        drain()?;
        while sleep(&session, options.poll, end, &stop)? {
            drain()?;
        }
        drain()?;
        if !options.keep_tracing {
            // Xen reports a loss along with the next record that fits, and forgets it when stopped.
            // A CPU that filled its buffer is busy, so that record is not far off.
            std::thread::sleep(Duration::from_millis(2));
            session.xen.set_tracing(false)?;
            drain()?;
            // Nothing is left to discard, which would take mapping the buffers again.
            session.leave().tracing.take_if(|_| takes_all);
        }
        session.put_back().and(output.finish())
    }
}

/// Sleeps until there is reason to drain. False when it is time to stop.
fn sleep(
    session: &Session,
    mut poll: Duration,
    end: Option<Instant>,
    stop: impl Fn() -> bool,
) -> Result<bool> {
    loop {
        let left = end.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        if stop() || left.is_zero() {
            return Ok(false);
        }
        let nap = poll.min(left).min(LONGEST_SLEEP);
        poll -= nap;
        if session.signal.wait(nap, None)? || poll.is_zero() {
            return Ok(true);
        }
    }
}

/// Where passes go: to the file, at once or by the threshold, or into memory until the end.
struct Output {
    disk: Disk,
    memory: Option<Newest>,
    threshold: u64,
    held: Vec<u8>,
    held_records: u64,
}

impl Output {
    fn new(file: File, claim: Claim, options: &XentraceOptions) -> Self {
        let disk = Disk::new(file, claim, options.reserve_mib);
        let memory = options.memory_bytes.map(Newest::new);
        Self { disk, memory, threshold: options.threshold, held: Vec::new(), held_records: 0 }
    }

    fn add(&mut self, pass: &[Vec<u8>]) -> Result<()> {
        match &mut self.memory {
            _ if pass.is_empty() => {}
            Some(memory) => memory.push(pass.concat()),
            None if self.threshold <= 1 => {
                pass.iter().try_for_each(|piece| self.disk.write(piece))?
            }
            None => {
                for piece in pass {
                    self.held.extend(piece);
                    self.held_records += pass::count_records(piece);
                }
                if self.held_records >= self.threshold {
                    self.disk.write(&self.held)?;
                    self.held.clear();
                    self.held_records = 0;
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        let kept = self.memory.into_iter().flat_map(Newest::finish).chain([self.held]);
        kept.filter(|pass| !pass.is_empty()).try_for_each(|pass| self.disk.write(&pass))
    }
}

struct Disk {
    file: File,
    claim: Claim,
    reserve_mib: u64,
    /// Where the last whole window ends, in a regular file.
    whole: Option<u64>,
}

impl Disk {
    fn new(mut file: File, claim: Claim, reserve_mib: u64) -> Self {
        // A file opened for appending is at position 0 until the first write.
        let length = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
        let whole = length.map(|length| length.max(file.stream_position().unwrap_or(0)));
        Self { file, claim, reserve_mib, whole }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.reserve_mib > 0 && self.whole.is_some() {
            let disk = rustix::fs::fstatvfs(&self.file)
                .map_err(during("find the free space on the disk"))?;
            let free = disk.f_bavail.saturating_mul(disk.f_frsize);
            if free.saturating_sub(bytes.len() as u64) >> 20 < self.reserve_mib {
                return Err(XenError::DiskReserve {
                    free_mib: free >> 20,
                    reserve_mib: self.reserve_mib,
                });
            }
        }
        let written = self.file.write_all(bytes).map_err(during("write the trace"));
        match (&written, &mut self.whole) {
            (Ok(()), Some(whole)) => *whole += bytes.len() as u64,
            // xenalyze gives no summary at all of a file that ends inside a window.
            (Err(_), Some(whole)) => drop(self.file.set_len(*whole)),
            (_, None) => {}
        }
        written?;
        Ok(self.claim.confirm()?)
    }
}

#[cfg(test)]
mod tests {
    use super::super::records::window_header;
    use super::*;

    /// One window of two bare records.
    fn pass() -> [Vec<u8>; 1] {
        [[&window_header(0, 8)[..], &[1, 0x10, 8, 0, 1, 0x10, 8, 0]].concat()]
    }

    fn output(options: XentraceOptions) -> (Output, impl Fn() -> u64) {
        let file = tempfile::tempfile().unwrap();
        let output = Output::new(file.try_clone().unwrap(), Claim::default(), &options);
        (output, move || file.metadata().unwrap().len())
    }

    #[test]
    fn the_threshold_delays_records_but_loses_none() {
        let (mut output, length) = output(XentraceOptions { threshold: 3, ..Default::default() });
        for expected in [0, 40, 40] {
            output.add(&pass()).unwrap();
            assert_eq!(length(), expected);
        }
        output.finish().unwrap();
        assert_eq!(length(), 60);
    }

    #[test]
    fn nothing_is_written_into_the_reserve() {
        let (mut output, length) =
            output(XentraceOptions { reserve_mib: u64::MAX, ..Default::default() });
        assert!(matches!(output.add(&pass()), Err(XenError::DiskReserve { .. })));
        assert_eq!(length(), 0);
    }
}
