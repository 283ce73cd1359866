//! A hypervisor that has only pools, as one built on the C tracer does.

use std::sync::Arc;

use hvtrace::Settings;
use hvtrace_arm::{Descriptor, PoolKind};

use super::error::ArmError;
use super::link::{Found, KERNEL_POOL, Link};
use crate::Result;
use crate::pool::{PoolAccess, in_file};

/// The pools, by their ids. Each has a mask of its own.
struct Plain(Vec<Arc<dyn PoolAccess>>);

pub(super) fn open(place: &str) -> Result<Found> {
    let pools = in_file::open(place)?;
    let mut descriptors = Vec::new();
    for (id, pool) in (0..).zip(&pools) {
        let reader = pool.reader();
        let kind = if id == KERNEL_POOL { PoolKind::Kernel } else { PoolKind::Process };
        let size = reader.layout().bytes() as u64;
        descriptors.push(Descriptor::new(id, kind, reader.header().provider.as_str(), 0, size));
    }
    Ok(Found { link: Arc::new(Plain(pools)), pools: descriptors })
}

impl Plain {
    fn settings(&self, id: u32) -> Result<Settings> {
        let pool = &self.0[id as usize];
        let damaged = || ArmError::DamagedSettings { location: pool.location() }.into();
        pool.reader().settings().ok_or_else(damaged)
    }
}

impl Link for Plain {
    fn map(&self, pool: &Descriptor) -> Result<Arc<dyn PoolAccess>> {
        Ok(Arc::clone(&self.0[pool.id as usize]))
    }

    fn mask(&self, pool: u32, _: PoolKind) -> Result<u64> {
        Ok(self.settings(pool)?.mask)
    }

    fn set_mask(&self, pool: u32, mask: u64) -> Result<()> {
        let mut settings = self.settings(pool)?;
        settings.mask = mask;
        self.0[pool as usize].set_settings(&settings)
    }
}
