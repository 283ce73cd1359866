//! What can be chosen when tracing starts.

use std::path::PathBuf;
use std::time::Duration;
use std::{format, io};

use hvtrace::{Geometry, Policy, process};

const CHUNK_BYTES: usize = 64 << 10;

/// How devices are traced.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The process's name in the trace, which tells its events from a peer's: 1 to 64 letters,
    /// digits, `.`, `_` or `-`.
    pub name: String,
    /// The size of each thread's ring, rounded up to 64 KiB: from 128 KiB to 1 GiB, and 8 MiB by
    /// default. A transfer may be larger than its ring.
    pub ring_bytes: usize,
    /// How many threads can log at once: up to 1,024, and 128 by default. A ring takes memory only
    /// once a thread has used it.
    pub threads: u32,
    /// How long a thread waits for room in its ring: 1 s by default. It then drops events, and
    /// counts them, without waiting again until the ring has been read.
    pub patience: Duration,
    /// How many bytes of each transfer are kept, until a device [says otherwise](crate::Device::set_data_cap).
    /// All, by default.
    pub data_cap: usize,
    /// How many [directories for peers](crate::Session::peer_directory) to make: up to 64, and none
    /// by default.
    pub peers: usize,
    /// Where the pool and those directories are made: by default in `/dev/shm`, or without one in
    /// the directory for temporary files.
    pub directory: PathBuf,
    /// The permissions of the pool's file: `0o600` by default. Whoever records it reads and writes it.
    pub mode: u32,
    /// The `SCHEMA` of each other block of events that is logged to the [`Tracer`](crate::Tracer):
    /// the VMM's own, or that of `hvtrace-tracing`. None by default.
    pub schema: Vec<&'static str>,
}

impl Options {
    /// The defaults, under which nothing is lost.
    pub fn new(name: &str) -> Self {
        let shared = Some(PathBuf::from("/dev/shm")).filter(|path| path.is_dir());
        Self {
            name: name.into(),
            ring_bytes: 8 << 20,
            threads: 128,
            patience: Duration::from_secs(1),
            data_cap: usize::MAX,
            peers: 0,
            directory: shared.unwrap_or_else(std::env::temp_dir),
            mode: 0o600,
            schema: Vec::new(),
        }
    }

    /// The pool that these describe, whatever the environment says.
    pub(crate) fn pool<'t>(&'t self, schema: &'t [&'t str]) -> io::Result<process::Options<'t>> {
        let limits = [
            ("ring_bytes", self.ring_bytes, 2 * CHUNK_BYTES..=1 << 30),
            ("threads", self.threads as usize, 1..=1024),
            ("peers", self.peers, 0..=64),
        ];
        if let Some((name, value, range)) = limits.iter().find(|it| !it.2.contains(&it.1)) {
            let (least, most) = (range.start(), range.end());
            let message = format!("{name} is {value}, but must be from {least} to {most}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let chunks = self.ring_bytes.div_ceil(CHUNK_BYTES) as u32;
        let limit_us = self.patience.as_micros().try_into().unwrap_or(u32::MAX);
        let mut pool = process::Options::new(&self.name, schema);
        pool.geometry = Geometry { rings: self.threads, chunks, chunk_bytes: CHUNK_BYTES as u32 };
        (pool.directory, pool.mode) = (self.directory.clone(), self.mode);
        (pool.policy, pool.environment) = (Policy::Wait { limit_us }, false);
        Ok(pool)
    }
}
