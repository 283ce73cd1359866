//! Starting and ending a process's device trace.

use std::io::{self, Write};
use std::path::Path;

use hvtrace::process;
use hvtrace_capture::{OutputFile, Report};

use crate::flusher::Flusher;
use crate::tracer::Shared;
use crate::{Options, Tracer};

/// How long a peer's start waits for the VMM to find its pool, which usually takes a millisecond.
const AWAIT_MS: u32 = 1000;

/// A process's device trace. Dropping it is [`Session::finish`] without the result.
///
/// A process can start 63 in its life. In a forked child, its parent's logs nothing.
#[must_use = "tracing ends when the session is dropped"]
pub struct Session {
    tracer: Tracer,
    pool: Option<process::Session>,
    flusher: Option<Flusher>,
}

impl Session {
    /// Traces into a `.hvt` file, which a flush thread writes.
    pub fn to_file(path: impl AsRef<Path>, options: &Options) -> io::Result<Self> {
        Self::to_writer(OutputFile::open(path.as_ref()).map_err(io::Error::other)?, options)
    }

    /// The same into anything, such as a descriptor that a sandboxed VMM was handed.
    pub fn to_writer(out: impl Write + Send + 'static, options: &Options) -> io::Result<Self> {
        let mut session = Self::start(options, options.pool()?)?;
        // There is no pool if logging is compiled out.
        let pool = session.pool.as_ref().and_then(process::Session::path);
        session.flusher = pool.map(|pool| Flusher::start(pool, out, options)).transpose()?;
        Ok(session)
    }

    /// Traces into the file of the process whose [`Session::peer_directory`] is `directory`.
    pub fn to_peer(directory: impl AsRef<Path>, options: &Options) -> io::Result<Self> {
        let directory = directory.as_ref().into();
        let pool =
            process::Options { directory, keep: true, await_ms: AWAIT_MS, ..options.pool()? };
        Self::start(options, pool)
    }

    /// Traces into a pool for `hvtrace record` to read. The `HVTRACE_` variables apply.
    pub fn to_recorder(options: &Options) -> io::Result<Self> {
        Self::start(options, process::Options { environment: true, ..options.pool()? })
    }

    fn start(options: &Options, pool: process::Options<'_>) -> io::Result<Self> {
        let shared = Box::new(Shared::new(options.data_cap));
        let pool = Some(shared.provider.start(pool)?);
        // Like the pool's mapping it is never freed, as threads may go on logging.
        Ok(Self { tracer: Tracer(Box::leak(shared)), pool, flusher: None })
    }

    /// What devices are registered with.
    pub fn tracer(&self) -> Tracer {
        self.tracer
    }

    /// The directory for one of [`Options::peers`], which passes it to [`Session::to_peer`].
    /// Only this user may enter it at first. It is removed when the session ends.
    pub fn peer_directory(&self, peer: usize) -> Option<&Path> {
        self.flusher.as_ref()?.peer_directory(peer)
    }

    /// Ends logging, writes what is left and closes the file. The report is empty unless this
    /// process wrote the file.
    ///
    /// # Errors
    /// If a write failed, or none has returned for [`Options::patience`] and five seconds more.
    /// What was written before can be read.
    pub fn finish(mut self) -> io::Result<Report> {
        self.end()
    }

    fn end(&mut self) -> io::Result<Report> {
        self.pool = None;
        self.flusher.take().map_or_else(|| Ok(Report::default()), Flusher::finish)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
