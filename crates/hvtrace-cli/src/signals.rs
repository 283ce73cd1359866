//! Ctrl-C and its kin, for commands that have to tidy up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// From its creation on, SIGINT, SIGTERM and SIGHUP are counted and no longer end the process.
pub struct Signals {
    /// The one that has come since the last look, or 0.
    pending: Arc<AtomicUsize>,
    count: AtomicUsize,
}

impl Signals {
    /// Starts catching them.
    pub fn catch() -> Result<Self> {
        let pending = Arc::new(AtomicUsize::new(0));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            if signal != SIGHUP || !is_ignored(signal) {
                signal_hook::flag::register_usize(signal, Arc::clone(&pending), signal as usize)
                    .context("cannot catch signals")?;
            }
        }
        Ok(Self { pending, count: AtomicUsize::new(0) })
    }

    /// How many have come. Two between one look and the next count as one.
    pub fn count(&self) -> usize {
        // Relaxed: neither guards other data.
        let new = usize::from(self.pending.swap(0, Ordering::Relaxed) != 0);
        self.count.fetch_add(new, Ordering::Relaxed) + new
    }
}

/// As under `nohup`.
pub fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
}
