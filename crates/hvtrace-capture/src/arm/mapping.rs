//! Pages and pools inside `/dev/mem`, or inside a file of a machine's RAM.
//!
//! To Linux they are device memory, which `read` refuses and which takes only aligned accesses. So
//! they are mapped, and touched only through atomics.

use std::fs::File;
use std::sync::Arc;

use hvtrace::{Policy, PoolReader, Region, Settings};
use hvtrace_arm::{PAGE_BYTES, Page};
use memmap2::{MmapOptions, MmapRaw};

use super::error::ArmError;
use crate::pool::{PoolAccess, PoolError};
use crate::{Cannot, Counter, Result, host_counter};

/// An open file, and its name for messages.
pub(super) struct Memory {
    pub file: File,
    pub name: String,
}

impl Memory {
    fn map(&self, offset: u64, bytes: u64, writable: bool) -> Result<MmapRaw> {
        let place = format!("{}@{offset:#x}", self.name);
        let metadata = self.file.metadata().cannot(format_args!("read {place}"))?;
        let is_inside = !metadata.is_file()
            || offset.checked_add(bytes).is_some_and(|end| end <= metadata.len());
        let is_aligned = offset.is_multiple_of(PAGE_BYTES as u64);
        let Some(length) = usize::try_from(bytes).ok().filter(|_| is_inside && is_aligned) else {
            return Err(ArmError::OutsideFile { place, bytes }.into());
        };
        let mut options = MmapOptions::new();
        options.offset(offset).len(length);
        let map = if writable {
            options.map_raw(&self.file)
        } else {
            options.map_raw_read_only(&self.file)
        };
        map.cannot(format_args!("map {place}"))
    }

    pub fn page(&self, offset: u64, writable: bool) -> Result<MappedPage> {
        self.map(offset, PAGE_BYTES as u64, writable).map(MappedPage)
    }

    /// The pool at `offset`. `is_local` says that its clock is this machine's.
    pub fn pool(&self, offset: u64, bytes: u64, is_local: bool) -> Result<Arc<dyn PoolAccess>> {
        let map = self.map(offset, bytes, false)?;
        let location = format!("{}@{offset:#x}", self.name);
        // SAFETY: the mapping is aligned, readable and this long, it is used for nothing else, and
        // the reader is lent only for as long as the mapping lives.
        let region = unsafe { Region::from_raw_read_only(map.as_ptr(), map.len()) };
        let reader = PoolReader::open(region)
            .map_err(|cause| PoolError::Invalid { location: location.clone(), cause })?;
        if reader.header().policy != Policy::Overwrite {
            return Err(ArmError::WrongPolicy { location }.into());
        }
        let counter = host_counter(reader.header().clock.as_str()).filter(|_| is_local);
        Ok(Arc::new(MappedPool { reader, _map: map, location, counter }))
    }
}

pub(super) struct MappedPage(MmapRaw);

impl MappedPage {
    /// Store to it only if it was mapped writable.
    pub fn words(&self) -> &Page {
        // SAFETY: the mapping is one aligned page, lives as long as `self`, and is touched only
        // through these atomics, for which any bits are valid.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

struct MappedPool {
    /// Points into `_map`.
    reader: PoolReader<'static>,
    _map: MmapRaw,
    location: String,
    counter: Option<Counter>,
}

impl PoolAccess for MappedPool {
    fn reader(&self) -> PoolReader<'_> {
        self.reader
    }

    fn location(&self) -> String {
        self.location.clone()
    }

    fn takes_requests(&self) -> bool {
        false
    }

    fn set_settings(&self, _: &Settings) -> Result<()> {
        Err(ArmError::OnlyGroupsFromHere.into())
    }

    fn counter(&self) -> Option<Counter> {
        self.counter
    }
}
