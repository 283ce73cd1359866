//! Starting and ending a process's device trace.

use std::io::{self, Write};
use std::path::Path;

use hvtrace::process;
use hvtrace_capture::output::{Claim, Content, Destination, Guard};

use crate::flusher::Flusher;
use crate::tracer::Shared;
use crate::{Options, Tracer, ev, transfers};

/// How long a peer's start waits for the VMM to find its pool, which usually takes a millisecond.
const AWAIT_MS: u32 = 1000;

/// What a session has written, its peers' events included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The events in the file.
    pub events: u64,
    /// The events that were dropped.
    pub lost: u64,
    /// The size of the records, before compression.
    pub bytes: u64,
    /// What a user should know, such as that a peer's pool was refused.
    pub warnings: Vec<String>,
}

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
    /// Traces into a `.hvt` file, which a flush thread writes. An older file of that name becomes
    /// `NAME.old` with the first event.
    pub fn to_file(path: impl AsRef<Path>, options: &Options) -> io::Result<Self> {
        let admitted = Guard::default().admit(path.as_ref(), Content::Trace);
        let (file, claim) = admitted.and_then(Destination::recording).map_err(io::Error::other)?;
        Self::flushing(file, claim, options)
    }

    /// The same into anything, such as a descriptor that a sandboxed VMM was handed.
    pub fn to_writer(out: impl Write + Send + 'static, options: &Options) -> io::Result<Self> {
        Self::flushing(out, Claim::default(), options)
    }

    fn flushing(
        out: impl Write + Send + 'static,
        claim: Claim,
        options: &Options,
    ) -> io::Result<Self> {
        let mut session = Self::start(options, |_| {})?;
        // There is no pool if logging is compiled out.
        let pool = session.pool.as_ref().and_then(process::Session::path);
        session.flusher = pool.map(|pool| Flusher::start(pool, out, claim, options)).transpose()?;
        Ok(session)
    }

    /// Traces into the file of the process whose [`Session::peer_directory`] is `directory`.
    pub fn to_peer(directory: impl AsRef<Path>, options: &Options) -> io::Result<Self> {
        Self::start(options, |pool| {
            (pool.directory, pool.keep, pool.await_ms) =
                (directory.as_ref().into(), true, AWAIT_MS);
        })
    }

    /// Traces into a pool for `hvtrace record` to read. The `HVTRACE_` variables apply.
    pub fn to_recorder(options: &Options) -> io::Result<Self> {
        Self::start(options, |pool| pool.environment = true)
    }

    fn start(
        options: &Options,
        adjust: impl FnOnce(&mut process::Options<'_>),
    ) -> io::Result<Self> {
        let schema = [&[ev::SCHEMA, transfers::SCHEMA], &options.schema[..]].concat();
        let mut pool = options.pool(&schema)?;
        adjust(&mut pool);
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
        let taken = self.flusher.take().map(Flusher::finish).transpose()?.unwrap_or_default();
        let hvtrace_capture::Report { events, lost, bytes, warnings, .. } = taken;
        Ok(Report { events, lost, bytes, warnings })
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("pool", &self.pool).finish_non_exhaustive()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
