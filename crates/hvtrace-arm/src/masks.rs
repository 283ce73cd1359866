//! The event masks, and the one place that decides who may touch them.

use crate::control::Register;
use crate::{CallError, MAX_POOLS, Permissions, PoolKind, TraceConfig, smccc};
use core::sync::atomic::{AtomicU64, Ordering};

/// The hypervisor's own copy of the masks. Keep it in memory that no guest can write.
///
/// The kernel's pool and those of native processes share the global mask.
pub struct Masks {
    // Relaxed throughout: the mask guards no other data.
    global: AtomicU64,
    secure: u64,
    pools: [Option<PoolKind>; MAX_POOLS],
}

impl Masks {
    /// The boot masks, for pools whose ids are their positions in `pools`.
    pub fn new(config: &TraceConfig, pools: &[PoolKind]) -> Self {
        Self {
            global: AtomicU64::new(config.trace_mask),
            secure: config.secure_trace_mask,
            pools: core::array::from_fn(|id| pools.get(id).copied()),
        }
    }

    /// The mask of every pool but the secure one.
    pub fn global(&self) -> u64 {
        self.global.load(Ordering::Relaxed)
    }

    /// The mask of the secure pool.
    pub fn secure(&self) -> u64 {
        self.secure
    }

    /// Reads a pool's mask for `caller`.
    pub fn get(&self, caller: Permissions, pool: u64) -> Result<u64, CallError> {
        Ok(match self.kind(caller, pool)? {
            PoolKind::Secure => self.secure,
            PoolKind::Kernel | PoolKind::Process => self.global(),
        })
    }

    /// Changes a pool's mask for `caller`.
    pub fn set(&self, caller: Permissions, pool: u64, mask: u64) -> Result<u64, CallError> {
        self.may_set(caller, pool)?;
        self.global.store(mask, Ordering::Relaxed);
        Ok(mask)
    }

    /// Serves [`smccc::VERSION`], [`smccc::GET_MASK`] and [`smccc::SET_MASK`].
    pub fn hypercall(
        &self,
        caller: Permissions,
        function: u32,
        x1: u64,
        x2: u64,
    ) -> Result<u64, CallError> {
        match function {
            smccc::VERSION => Ok(smccc::ABI_VERSION),
            smccc::GET_MASK => self.get(caller, x1),
            smccc::SET_MASK => self.set(caller, x1, x2),
            _ => Err(CallError::NotSupported),
        }
    }

    /// Serves an access of `width` bytes to the control page: a store of `write`, or else a load.
    /// `None` means that there is no such register, and the guest should get an abort.
    pub fn control(
        &self,
        caller: Permissions,
        offset: u64,
        width: u64,
        write: Option<u64>,
    ) -> Option<u64> {
        let (pool, register) = Register::at(offset).filter(|_| width == 8)?;
        match (register, write) {
            (Register::Mask, None) => Some(self.get(caller, pool).unwrap_or(0)),
            (Register::Mask, Some(mask)) => Some(self.set(caller, pool, mask).unwrap_or(0)),
            (Register::GetStatus, None) => Some(smccc::status(&self.get(caller, pool))),
            (Register::SetStatus, None) => Some(smccc::status(&self.may_set(caller, pool))),
            (_, Some(_)) => None,
        }
    }

    fn may_set(&self, caller: Permissions, pool: u64) -> Result<(), CallError> {
        match self.kind(caller, pool)? {
            PoolKind::Secure => Err(CallError::Fixed),
            PoolKind::Kernel | PoolKind::Process => Ok(()),
        }
    }

    /// Permission comes first, so that a refused VM does not learn which pools exist.
    fn kind(&self, caller: Permissions, pool: u64) -> Result<PoolKind, CallError> {
        if !caller.can_access_trace_mask {
            return Err(CallError::Denied);
        }
        let slot = usize::try_from(pool).ok().and_then(|id| self.pools.get(id));
        slot.copied().flatten().ok_or(CallError::InvalidParameter)
    }
}
