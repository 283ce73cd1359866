//! The control page: the mask calls, for programs that cannot execute `hvc`.
//!
//! The page is left unmapped at stage 2, so each access traps, under the same permission as the
//! hypercalls. Pool *n* has three 64-bit registers at offset 32 × *n*. None keeps state between
//! accesses, so any number of programs may use the page at once.

use crate::{CallError, PAGE_BYTES, Page, smccc};
use core::sync::atomic::AtomicU64;

const BYTES_PER_POOL: u64 = 32;

/// One of a pool's registers, with its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Register {
    /// The mask. If the access is refused, a load gives 0 and a store is ignored.
    Mask = 0,
    /// The status that `GET_MASK` would return.
    GetStatus = 8,
    /// The status that `SET_MASK` would return.
    SetStatus = 16,
}

impl Register {
    /// The pool and register at `offset` in the page.
    pub(crate) fn at(offset: u64) -> Option<(u64, Self)> {
        let all = [Self::Mask, Self::GetStatus, Self::SetStatus];
        let register = all.into_iter().find(|&r| r as u64 == offset % BYTES_PER_POOL)?;
        (offset < PAGE_BYTES as u64).then_some((offset / BYTES_PER_POOL, register))
    }
}

/// A guest's view of the control page, which it has mapped for reading and writing.
#[derive(Clone, Copy)]
pub struct ControlPage<'a>(pub &'a Page);

impl ControlPage<'_> {
    /// Reads a pool's mask.
    pub fn mask(&self, pool: u32) -> Result<u64, CallError> {
        smccc::result(load(self.word(pool, Register::GetStatus)?))?;
        Ok(load(self.word(pool, Register::Mask)?))
    }

    /// Changes a pool's mask.
    pub fn set_mask(&self, pool: u32, mask: u64) -> Result<(), CallError> {
        smccc::result(load(self.word(pool, Register::SetStatus)?))?;
        store(self.word(pool, Register::Mask)?, mask);
        Ok(())
    }

    fn word(&self, pool: u32, register: Register) -> Result<&AtomicU64, CallError> {
        let index = (u64::from(pool) * BYTES_PER_POOL + register as u64) / 8;
        usize::try_from(index).ok().and_then(|i| self.0.get(i)).ok_or(CallError::InvalidParameter)
    }
}

// The CPU describes a trapped access to the hypervisor only if it is a single load or store
// without writeback. The compiler promises no such form, so on Arm it is written out.

fn load(word: &AtomicU64) -> u64 {
    core::cfg_select! {
        target_arch = "aarch64" => {
            let value;
            // SAFETY: an aligned, and so atomic, load from a live reference.
            unsafe { core::arch::asm!("ldr {}, [{}]", out(reg) value, in(reg) word, options(nostack)) };
            value
        }
        _ => { word.load(core::sync::atomic::Ordering::Relaxed) }
    }
}

fn store(word: &AtomicU64, value: u64) {
    core::cfg_select! {
        target_arch = "aarch64" => {
            // SAFETY: an aligned, and so atomic, store to a live reference.
            unsafe { core::arch::asm!("str {}, [{}]", in(reg) value, in(reg) word, options(nostack)) };
        }
        _ => { word.store(value, core::sync::atomic::Ordering::Relaxed); }
    }
}
