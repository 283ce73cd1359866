//! A pool that a board sends through a serial port, a socket or a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use hvtrace_formats::pool::stream::{Arrival, Progress, Receiver};
use hvtrace_model::Ticks;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use super::error::PoolError;
use super::tracks::{BacklogEnd, Tracks};
use crate::remote::SerialPort;
use crate::{Cannot, Capture, Drain, Filter, Flow, LiveSource, Pass, Plan, Provider, Result};

const BLOCK_BYTES: usize = 64 << 10;
/// How long the last of a closed pool's frames may take, before they count as lost.
const CLOSING_PATIENCE: Duration = Duration::from_secs(3);

/// The line from one board. It carries nothing the other way.
pub struct Stream {
    place: String,
    port: SerialPort,
}

impl Stream {
    /// The stream at `PATH[@BAUD]`; `-` is standard input. It is opened when a recording starts.
    pub fn new(place: &str) -> Result<Self> {
        Ok(Self { place: place.into(), port: place.parse().map_err(PoolError::BadStream)? })
    }

    fn open(&self) -> io::Result<OwnedFd> {
        if self.place == "-" {
            return io::stdin().as_fd().try_clone_to_owned();
        }
        match std::fs::metadata(&self.place).map(|metadata| metadata.file_type()) {
            Ok(kind) if kind.is_file() || kind.is_fifo() => {
                let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                Ok(rustix::fs::open(&self.place, flags, Mode::empty())?)
            }
            _ => self.port.open(),
        }
    }
}

impl LiveSource for Stream {
    fn list(&mut self) -> Result<Vec<Provider>> {
        Ok(Vec::new())
    }

    fn set_filter(&mut self, _: &Filter) -> Result<()> {
        Err(PoolError::StreamHasNoSwitches { place: self.place.clone() }.into())
    }

    fn start(&mut self, plan: &Plan, _: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        if !plan.filter.is_empty() {
            self.set_filter(&plan.filter)?;
        }
        let line = self.open().cannot(format_args!("open {}", self.place))?;
        Ok(vec![Box::new(StreamDrain {
            place: self.place.clone(),
            line: line.into(),
            block: vec![0; BLOCK_BYTES],
            bytes_read: 0,
            last_read: Instant::now(),
            has_hung_up: false,
            receiver: Receiver::default(),
            tracks: None,
            quiet_times: Vec::new(),
        })])
    }
}

struct StreamDrain {
    place: String,
    line: File,
    block: Vec<u8>,
    bytes_read: u64,
    last_read: Instant,
    has_hung_up: bool,
    receiver: Receiver,
    /// `None` until the pool's description has come.
    tracks: Option<Tracks>,
    /// When each ring last had nothing to send. By the next time, any event begun then has come.
    quiet_times: Vec<Option<Ticks>>,
}

impl StreamDrain {
    fn is_readable(&self, limit: Duration) -> bool {
        let mut line = [PollFd::new(&self.line, PollFlags::IN)];
        poll(&mut line, Timespec::try_from(limit).ok().as_ref()).is_ok_and(|ready| ready > 0)
    }

    /// Reads what is there, and says whether there was anything.
    fn read(&mut self, capture: &Capture) -> bool {
        if self.has_hung_up || !self.is_readable(Duration::ZERO) {
            return false;
        }
        match self.line.read(&mut self.block) {
            Ok(0) => self.has_hung_up = true,
            Ok(count) => {
                self.receiver.push(&self.block[..count]);
                self.bytes_read += count as u64;
                self.last_read = Instant::now();
                return true;
            }
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) => {}
            Err(error) => {
                capture.warn(format!("the recording of {} ends early: {error}", self.place));
                self.has_hung_up = true;
            }
        }
        false
    }

    fn store(&mut self, capture: &Capture, pass: Pass) -> Result<()> {
        let arrivals = self.receiver.take_arrivals();
        let Some(pool) = self.receiver.pool() else { return Ok(()) };
        if self.tracks.is_none()
            && let Some(catalog) = self.receiver.catalog()
        {
            let rings = pool.header().geometry.rings as usize;
            let tracks = self.tracks.insert(Tracks::new(pool, catalog, None, capture)?);
            // Whatever a ring's first piece lacks may have been sent before we listened.
            for ring in 0..rings {
                tracks.set_backlog_end(ring, BacklogEnd { seq: u64::MAX, time: 0 });
            }
            self.quiet_times = vec![None; rings];
        }
        let Some(tracks) = &mut self.tracks else { return Ok(()) };
        for arrival in arrivals {
            match arrival {
                Arrival::Piece(_) if capture.is_full() => {}
                Arrival::Piece(made) => {
                    let piece = made.piece();
                    // The board cannot be made to wait, so a sink without room costs counted events.
                    if pass == Pass::Last || capture.has_room() {
                        tracks.store(piece.ring as usize, &piece, capture)?;
                    } else {
                        tracks.drop_piece(piece.ring as usize, &piece);
                    }
                }
                Arrival::Quiet { ring, time } => {
                    let settled = self.quiet_times[ring as usize].replace(time);
                    tracks.note_quiet(ring as usize, pool.owner(ring), settled, capture)?;
                }
            }
        }
        tracks.note_changes(pool, capture);
        if pass != Pass::Whole {
            let readers: Vec<_> = (0..).map_while(|ring| pool.oldest(ring)).collect();
            tracks.flush(pool, capture, pass, None, &readers)?;
        }
        Ok(())
    }

    fn warn_of_troubles(&self, capture: &Capture) {
        let place = &self.place;
        if self.tracks.is_none() {
            capture.warn(match (self.bytes_read, self.receiver.has_frames()) {
                (0, _) => format!("nothing came from {place}; does the board drain its stream?"),
                (bytes, false) => {
                    format!(
                        "{bytes} bytes came from {place}, but no frame; is the baud rate right?"
                    )
                }
                (_, true) => {
                    format!(
                        "the description of the pool at {place} never came whole; record for longer"
                    )
                }
            });
        }
        if let missing @ 1.. = self.receiver.missing_frames() {
            capture.warn(format!(
                "{missing} frame(s) from {place} were lost or garbled; their events count as lost"
            ));
        }
        if let Progress::Restarted(_) = self.receiver.progress() {
            capture.warn(format!("the producer at {place} restarted, which ends its recording"));
        }
    }
}

impl Drain for StreamDrain {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        self.is_readable(limit);
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        let is_busy = self.read(capture);
        self.store(capture, pass)?;
        if pass == Pass::Last {
            self.warn_of_troubles(capture);
        }
        let has_ended = match self.receiver.progress() {
            Progress::Open => false,
            Progress::Closing => self.last_read.elapsed() > CLOSING_PATIENCE,
            Progress::Ended | Progress::Restarted(_) => true,
        };
        Ok(if has_ended || self.has_hung_up {
            Flow::Ended
        } else if is_busy {
            Flow::Busy
        } else {
            Flow::Idle
        })
    }
}
