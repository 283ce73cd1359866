//! How large each CPU's buffer is.

use super::error::KernelError;
use crate::Result;

/// Each CPU's buffer, unless that would make more than [`DEFAULT_TOTAL_BYTES`].
const DEFAULT_BYTES: u64 = 4 << 20;
const DEFAULT_TOTAL_BYTES: u64 = 256 << 20;
/// What the kernel gives a new instance, unless it was booted with `trace_buf_size`.
pub(super) const KERNEL_DEFAULT_BYTES: u64 = 1408 << 10;
const LEAST_BYTES: u64 = 16 << 10;

/// The size on a host with so many CPUs, whose kernel would choose `kernel_bytes`.
pub(super) fn default_bytes(cpus: usize, kernel_bytes: u64) -> u64 {
    let share = DEFAULT_TOTAL_BYTES / cpus.max(1) as u64;
    share.min(DEFAULT_BYTES).max(kernel_bytes)
}

/// The largest size that leaves half of the free memory. Beyond that the kernel would still try,
/// and end other processes to find the room.
pub(super) fn most_bytes(cpus: usize, available_bytes: Option<u64>) -> u64 {
    available_bytes.map_or(u64::MAX, |bytes| bytes / 2) / cpus.max(1) as u64
}

/// Refuses a size that is too small to work, or above `most_bytes`.
pub(super) fn check(bytes: u64, most_bytes: u64, cpus: usize) -> Result<()> {
    if (LEAST_BYTES..=most_bytes).contains(&bytes) {
        return Ok(());
    }
    Err(KernelError::BufferSize { most_mib: most_bytes >> 20, cpus: cpus as u64 }.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_shrinks_with_many_cpus_but_never_below_the_kernel_s() {
        assert_eq!(default_bytes(64, KERNEL_DEFAULT_BYTES), 4 << 20);
        assert_eq!(default_bytes(128, KERNEL_DEFAULT_BYTES), 2 << 20);
        assert_eq!(default_bytes(512, KERNEL_DEFAULT_BYTES), KERNEL_DEFAULT_BYTES);
        assert_eq!(default_bytes(2, 32 << 20), 32 << 20);
    }
}
