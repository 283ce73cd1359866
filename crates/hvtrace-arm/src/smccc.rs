//! Trace hypercalls: fast 64-bit calls in SMCCC's range for vendor-specific hypervisor services.
//!
//! The function goes in `w0` and arguments from `x1`. The status comes back in `x0` (0, or a
//! [`CallError`]) and the result in `x1`.

use core::fmt;

/// Returns [`ABI_VERSION`]. Needs no permission.
pub const VERSION: u32 = 0xC600_0100;
/// `x1`: pool id. Returns its mask.
pub const GET_MASK: u32 = 0xC600_0101;
/// `x1`: pool id, `x2`: mask. Returns the new mask.
pub const SET_MASK: u32 = 0xC600_0102;
/// `x1`: code, `x2` and `x3`: values. Logs a `sidekick_record`. Only a sidekick may call it.
pub const SIDEKICK_LOG: u32 = 0xC600_0103;

/// The version of these calls and of the shared pages.
pub const ABI_VERSION: u64 = 1;

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i64)]
#[non_exhaustive]
pub enum CallError {
    /// There is no such call, or the image has no tracing.
    NotSupported = -1,
    /// An argument is out of range: for a mask call, there is no such pool.
    InvalidParameter = -3,
    /// The caller lacks the permission.
    Denied = -4,
    /// The secure pool's mask is fixed at boot.
    Fixed = -5,
}

/// The status word for a result.
pub fn status<T>(result: &Result<T, CallError>) -> u64 {
    result.as_ref().map_or_else(|&error| error as i64 as u64, |_| 0)
}

/// The result for a status word. An unknown status reads as [`CallError::NotSupported`].
pub fn result(status: u64) -> Result<(), CallError> {
    use CallError::*;
    if status == 0 {
        return Ok(());
    }
    let known = [InvalidParameter, Denied, Fixed].into_iter().find(|&e| e as i64 as u64 == status);
    Err(known.unwrap_or(NotSupported))
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotSupported => "the hypervisor does not support this call",
            Self::InvalidParameter => "there is no such pool",
            Self::Denied => "this VM needs can_access_trace_mask in the platform configuration",
            Self::Fixed => "the secure mask is fixed at boot: change secure_trace_mask and rebuild",
        })
    }
}

impl core::error::Error for CallError {}
