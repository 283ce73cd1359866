//! Recording a command from its first event.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::access::{self, PoolAccess};
use super::error::PoolError;
use crate::{Cannot, Plan, Result};

const PREFIX: &str = "hvtrace-record.";
/// How long each new provider waits for the recorder, which usually takes a millisecond.
const AWAIT_MS: &str = "5000";
/// A larger schema could grow into more metadata than a file takes.
const UNTRUSTED_SCHEMA_BYTES: u32 = 256 << 10;

/// A private directory for the pools of a command and its descendants. It goes with the last clone.
#[derive(Clone)]
pub struct Launch {
    directory: Arc<LockedDirectory>,
    /// How many more rings its pools may have, if their producers are not trusted.
    rings_left: Option<usize>,
}

/// The lock says that its recorder lives: to producers that wait for it, and to whoever cleans up.
struct LockedDirectory {
    directory: TempDir,
    _lock: File,
}

impl LockedDirectory {
    fn create(parent: &Path) -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let directory =
            tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let lock = File::open(directory.path())?;
        lock.lock()?;
        Ok(Self { directory, _lock: lock })
    }
}

impl Launch {
    /// Makes the directory, beside other processes' pools.
    pub fn new() -> Result<Self> {
        // A small system may lack shared memory, and its command may be no provider at all.
        let usual = Some(hvtrace::process::directory()).filter(|usual| usual.is_dir());
        Self::make(&usual.unwrap_or_else(std::env::temp_dir), None)
    }

    /// Makes a directory in `parent` for producers that must not be able to spoil the recording:
    /// a pool is refused if it brings the total past `rings`, or has a huge schema.
    pub fn untrusted(parent: &Path, rings: usize) -> Result<Self> {
        Self::make(parent, Some(rings))
    }

    fn make(parent: &Path, rings_left: Option<usize>) -> Result<Self> {
        let directory = LockedDirectory::create(parent)
            .cannot(format_args!("make a directory in {}", parent.display()))?;
        Ok(Self { directory: Arc::new(directory), rings_left })
    }

    /// Where the pools are to be made.
    pub fn directory(&self) -> &Path {
        self.directory.directory.path()
    }

    pub(super) fn is_untrusted(&self) -> bool {
        self.rings_left.is_some()
    }

    /// Counts a new pool against the limits of [`Launch::untrusted`].
    pub(super) fn admit(&mut self, pool: &dyn PoolAccess) -> Result<(), PoolError> {
        let Some(left) = &mut self.rings_left else { return Ok(()) };
        let header = *pool.reader().header();
        let pool = access::title(pool);
        if header.schema_bytes > UNTRUSTED_SCHEMA_BYTES {
            return Err(PoolError::SchemaTooLarge {
                pool,
                limit_kib: UNTRUSTED_SCHEMA_BYTES >> 10,
            });
        }
        let rest = left.checked_sub(header.geometry.rings as usize);
        *left = rest.ok_or(PoolError::TooManyRings { pool, left: *left })?;
        Ok(())
    }

    /// Makes each provider in `command` put its pool here and wait until it is being recorded.
    pub fn prepare(&self, command: &mut Command, plan: &Plan) {
        command.env("HVTRACE_DIR", self.directory());
        command.env("HVTRACE_KEEP", "1");
        command.env("HVTRACE_AWAIT_MS", AWAIT_MS);
        if let Some(policy) = &plan.policy {
            command.env("HVTRACE_POLICY", policy);
            command.env("HVTRACE_WAIT_FOR_RECORDER", if policy == "wait" { "1" } else { "0" });
        }
        if let Some(count) = plan.producer_buffers {
            command.env("HVTRACE_CHUNKS", count.to_string());
        }
    }
}

/// The directories of commands that are or were being recorded.
pub(super) fn directories(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_ours = |entry: &fs::DirEntry| {
        entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
    };
    fs::read_dir(parent).into_iter().flatten().flatten().filter(is_ours).map(|entry| entry.path())
}

/// Removes the empty directories that killed recorders left.
pub(super) fn remove_abandoned(parent: &Path) {
    for directory in directories(parent) {
        if File::open(&directory).is_ok_and(|it| it.try_lock().is_ok()) {
            let _ = fs::remove_dir(directory);
        }
    }
}
