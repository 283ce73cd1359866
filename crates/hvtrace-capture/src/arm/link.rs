//! What the guest's and the host's ways to the hypervisor have in common.

use std::sync::Arc;

use hvtrace_arm::{Descriptor, PoolKind};

use crate::Result;
use crate::pool::PoolAccess;

/// The kernel's pool, whose mask is the global one.
pub(super) const KERNEL_POOL: u32 = 0;

/// One side's way to the hypervisor.
pub(super) trait Link: Send + Sync {
    fn map(&self, pool: &Descriptor) -> Result<Arc<dyn PoolAccess>>;
    fn mask(&self, pool: u32, kind: PoolKind) -> Result<u64>;
    /// Returns when the new mask is in force.
    fn set_mask(&self, pool: u32, mask: u64) -> Result<()>;
}

/// A hypervisor that has been found, and the pools that it shows.
pub(super) struct Found {
    pub link: Arc<dyn Link>,
    pub pools: Vec<Descriptor>,
}
