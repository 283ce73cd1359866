//! Errors as C sees them: -1 and a message.

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// `struct hvtrace_error`.
#[repr(C)]
pub struct ErrorText {
    pub message: [MaybeUninit<u8>; 256],
}

impl ErrorText {
    /// Stores as much of `text` as fits, and a NUL.
    fn set(&mut self, text: &str) {
        let kept = &text[..text.floor_char_boundary(self.message.len() - 1)];
        for (place, byte) in self.message.iter_mut().zip(kept.bytes().chain([0])) {
            place.write(byte);
        }
    }
}

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Misuse(&'static str),
    /// The line is quoted, because its number means nothing to those who wrote macros.
    #[error("`{line}`: {cause}")]
    Schema { line: String, cause: &'static str },
    #[error(transparent)]
    System(#[from] std::io::Error),
}

/// 0 if `action` succeeds; else -1, with the cause in `error`.
pub fn status(
    error: Option<&mut ErrorText>,
    action: impl FnOnce() -> Result<(), Failure>,
) -> c_int {
    let Err(failure) = action() else { return 0 };
    if let Some(error) = error {
        error.set(&failure.to_string());
    }
    -1
}
