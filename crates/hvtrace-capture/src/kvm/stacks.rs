//! The kernel's stack at each uninterruptible sleep, and the names of the functions in it.
//!
//! A kernel's symbols take megabytes, and a trace needs a few hundred of them. So this is the one
//! place where the recorder looks into what it moves: for the addresses to store names for.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hvtrace_formats::ChunkDecoder;
use hvtrace_formats::ftrace::PageLayout;
use hvtrace_formats::linux::Names;
use hvtrace_model::{Batch, Entry, Field, Source, Tally};
use procfs::KernelVersion;

use super::error::KernelError;
use super::symbols::Symbols;
use super::{proc, tracefs};
use crate::{Capture, Result, SourceId};

/// The event that holds a stack, in the system `ftrace`.
pub(super) const EVENT: &str = "kernel_stack";
pub(super) const TRIGGER_FILE: &str = "events/sched/sched_switch/trigger";
pub(super) const TRIGGER_REMOVAL: &str = "!stacktrace";
/// 2 is `TASK_UNINTERRUPTIBLE`. Idle workers of the kernel have a bit of their own.
const TRIGGER: &str = "stacktrace if prev_state & 2";

/// Far more than a kernel has places that lead to a sleep.
const MOST_ADDRESSES: usize = 16_384;
/// Storing new names writes all of the source's metadata again.
const STORE_PERIOD: Duration = Duration::from_secs(1);

/// Has the kernel log stacks in `instance`. Returns the symbols that will name them.
pub(super) fn enable(instance: &Path) -> Result<Symbols> {
    if !KernelVersion::current().is_ok_and(|version| version >= KernelVersion::new(5, 17, 0)) {
        return Err(KernelError::SharedStacks.into());
    }
    let symbols = proc::text("/proc/kallsyms").and_then(Symbols::parse);
    let symbols = symbols.ok_or(KernelError::NoSymbols)?;
    tracefs::write(&instance.join(TRIGGER_FILE), TRIGGER)?;
    Ok(symbols)
}

/// Names the addresses in the stacks of all CPUs.
pub(super) struct Stacks {
    symbols: Symbols,
    layout: PageLayout,
    event_id: u32,
    callers: Field,
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    addresses: HashSet<u64>,
    unstored: BTreeMap<u64, String>,
    stored_at: Option<Instant>,
}

impl Stacks {
    /// `None` if `source` does not describe the event.
    pub fn new(symbols: Symbols, source: &Source, layout: PageLayout) -> Option<Self> {
        let event = source.schema.named(EVENT).next()?;
        let callers = event.field("caller")?.clone();
        Some(Self { symbols, layout, event_id: event.id, callers, found: Mutex::default() })
    }

    /// Takes the addresses in the first `length` bytes of `pages.bytes`.
    pub fn look_through(&self, pages: &mut Batch, length: usize) {
        pages.restart(Tally::default());
        let mut decoder = self.layout;
        // A page that is not understood is stored all the same, and its reader will say so.
        let _ = decoder.decode(pages, 0..length);
        for entry in pages.iter() {
            if let Entry::Event(event) = entry
                && event.id == self.event_id
                && let Some(callers) = self.callers.bytes(event.payload, self.layout.big_endian)
            {
                self.name(callers);
            }
        }
    }

    /// Adds the new names to the source, unless that was done lately and there is a later chance.
    pub fn store(&self, capture: &Capture, source: SourceId, is_last_chance: bool) -> Result<()> {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = found.stored_at.is_none_or(|time| time.elapsed() >= STORE_PERIOD);
        if found.unstored.is_empty() || !(is_due || is_last_chance) {
            return Ok(());
        }
        found.stored_at = Some(Instant::now());
        let names = std::mem::take(&mut found.unstored);
        drop(found);
        if is_last_chance {
            capture.amend_source(source, |source| Names::KernelSymbols.add(source, names));
            return Ok(());
        }
        capture.update_source(source, |source| Names::KernelSymbols.add(source, names))
    }

    fn name(&self, callers: &[u8]) {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        for caller in callers.chunks_exact(self.layout.long_bytes.into()) {
            let address = match caller.try_into() {
                Ok(long) => u64::from_ne_bytes(long),
                Err(_) => caller.try_into().map_or(0, u32::from_ne_bytes).into(),
            };
            if found.addresses.len() < MOST_ADDRESSES
                && found.addresses.insert(address)
                && let Some(name) = self.symbols.caller(address)
            {
                found.unstored.insert(address, name.into());
            }
        }
    }
}
