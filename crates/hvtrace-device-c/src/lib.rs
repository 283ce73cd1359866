//! The library behind `include/hvtrace/device.h`, which has the example and documents each function.
//!
//! # Safety
//! Every function trusts its caller as the header says: each pointer is null or valid for its
//! type and size, and strings end in a NUL.

mod devices;
mod events;
mod session;

use std::ffi::{CStr, c_char};

/// # Safety
/// `text` is null or a C string that lasts for `'a`.
unsafe fn c_str<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller vouches for it.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}
