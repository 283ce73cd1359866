//! The run-time half of `HVTRACE_EVENTS`.

use core::ffi::c_char;
use core::fmt::Write;
use core::slice;

use crate::config::c_bytes;
use crate::error::CText;

/// Copies `text` to `out` with the next of `numbers` in place of each `\1`, and returns `out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hvtrace_fill_schema_(
    out: *mut c_char,
    size: usize,
    text: *const c_char,
    numbers: *const u64,
    count: usize,
) -> *const c_char {
    // SAFETY: the macro passes three arrays of its own, with their sizes.
    let (buffer, text, numbers) = unsafe {
        (
            slice::from_raw_parts_mut(out.cast(), size),
            c_bytes(text),
            slice::from_raw_parts(numbers, count),
        )
    };
    let (mut filled, mut numbers) = (CText::new(buffer), numbers.iter());
    // The macro leaves room for the longest number in every place.
    let _ = text.iter().try_for_each(|&byte| match byte {
        1 => numbers.next().map_or(Ok(()), |number| write!(filled, "{number}")),
        _ => filled.push(&[byte]),
    });
    out
}
