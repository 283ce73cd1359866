//! The recorder inside a VMM: a thread for its own pool, and one for each peer's.

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use hvtrace::process::PoolFile;
use hvtrace_capture::output::Claim;
use hvtrace_capture::pool::{Launch, Pools};
use hvtrace_capture::{FileSink, LiveSource, Plan, Recorder, Report};

use crate::Options;

/// The rings of all peers together. Each takes up to three of a file's 65,536 tracks.
const PEER_RINGS: usize = 16_384;
/// How much longer than a thread's patience the end waits for one write.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Flusher {
    recorder: Recorder,
    peers: Vec<Launch>,
    writes: Arc<AtomicU64>,
    patience: Duration,
    pid: u32,
}

impl Flusher {
    pub fn start(
        pool: &Path,
        out: impl Write + Send + 'static,
        claim: Claim,
        options: &Options,
    ) -> io::Result<Self> {
        let own = Pools::given(vec![Arc::new(PoolFile::open(pool)?)]);
        let peer = |_| Launch::untrusted(&options.directory, PEER_RINGS / options.peers);
        let peers: Result<Vec<_>, _> = (0..options.peers).map(peer).collect();
        let peers = peers.map_err(io::Error::other)?;
        let pools = std::iter::once(own).chain(peers.iter().map(Pools::launched));
        let sources = pools.map(|pools| Box::new(pools) as Box<dyn LiveSource>).collect();

        let (plan, writes) = (Plan::default(), Arc::<AtomicU64>::default());
        let recorder = FileSink::new(Watched { out, writes: Arc::clone(&writes) }, plan.compress)
            .and_then(|sink| Recorder::start_sources(&plan, sources, sink.with_claim(claim)))
            .map_err(io::Error::other)?;
        let patience = options.patience.saturating_add(GRACE);
        Ok(Self { recorder, peers, writes, patience, pid: std::process::id() })
    }

    pub fn peer_directory(&self, peer: usize) -> Option<&Path> {
        self.peers.get(peer).map(Launch::directory)
    }

    /// Drains the pools on another thread, which is abandoned if it is stuck in a write.
    pub fn finish(self) -> io::Result<Report> {
        if self.pid != std::process::id() {
            // A forked child has none of the threads, and the directories are its parent's.
            let _ = ManuallyDrop::new(self);
            return Ok(Report::default());
        }
        let (sender, receiver) = mpsc::channel();
        let Self { recorder, peers, writes, patience, .. } = self;
        let directories: Vec<_> = peers.iter().map(|peer| peer.directory().to_owned()).collect();
        std::thread::Builder::new().name("drain".into()).spawn(move || {
            let result = recorder.finish();
            drop(peers);
            sender.send(result)
        })?;
        loop {
            let before = writes.load(Relaxed);
            match receiver.recv_timeout(patience) {
                Ok(result) => return result.map_err(io::Error::other),
                Err(RecvTimeoutError::Timeout) if writes.load(Relaxed) != before => {}
                Err(cause) => {
                    directories.iter().for_each(|it| drop(std::fs::remove_dir_all(it)));
                    let message =
                        format!("the trace is cut short, as its output is stuck: {cause}");
                    return Err(io::Error::new(io::ErrorKind::TimedOut, message));
                }
            }
        }
    }
}

/// An output whose progress another thread can see. The count orders nothing.
struct Watched<W> {
    out: W,
    writes: Arc<AtomicU64>,
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.writes.fetch_add(1, Relaxed);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
