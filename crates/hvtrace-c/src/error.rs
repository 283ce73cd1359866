//! Errors as C sees them: -1 and a message.

use core::ffi::c_int;
use core::fmt::{self, Display, Write};
use core::mem::MaybeUninit;

/// `struct hvtrace_error`.
#[repr(C)]
pub struct ErrorText {
    pub message: [MaybeUninit<u8>; 256],
}

/// Why a call failed.
pub enum Failure<'a> {
    Misuse(&'static str),
    /// With the schema's line that is at fault, if one is.
    Tracer(hvtrace::Error, Option<&'a str>),
    #[cfg(target_os = "linux")]
    System(std::io::Error),
}

impl<'a> Failure<'a> {
    /// Quotes the line that a schema error points to: its number means nothing to macros' users.
    pub fn of(error: hvtrace::Error, schema: &[&'a str]) -> Self {
        let line = match error {
            hvtrace::Error::Schema(place) => {
                let part = schema.get(place.part.wrapping_sub(1));
                part.and_then(|part| part.lines().nth(place.line.wrapping_sub(1)))
            }
            _ => None,
        };
        Self::Tracer(error, line)
    }
}

impl Display for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misuse(message) => f.write_str(message),
            Self::Tracer(hvtrace::Error::Schema(error), Some(line)) => {
                write!(f, "`{line}`: {}", error.cause)
            }
            Self::Tracer(error, _) => error.fmt(f),
            #[cfg(target_os = "linux")]
            Self::System(error) => error.fmt(f),
        }
    }
}

/// 0 if `action` succeeds; else -1, with the cause in `error`.
pub fn status<'a>(
    error: Option<&mut ErrorText>,
    action: impl FnOnce() -> Result<(), Failure<'a>>,
) -> c_int {
    let Err(failure) = action() else { return 0 };
    if let Some(error) = error {
        // A message that is cut short still helps.
        let _ = write!(CText::new(&mut error.message), "{failure}");
    }
    -1
}

/// Writes text into a C buffer, which always ends in a NUL. It fails once that is full.
pub struct CText<'a>(&'a mut [MaybeUninit<u8>]);

impl<'a> CText<'a> {
    pub fn new(buffer: &'a mut [MaybeUninit<u8>]) -> Self {
        if let Some(first) = buffer.first_mut() {
            first.write(0);
        }
        Self(buffer)
    }

    pub fn push(&mut self, bytes: &[u8]) -> fmt::Result {
        for &byte in bytes {
            let [next, rest @ ..] = core::mem::take(&mut self.0) else { return Err(fmt::Error) };
            rest.first_mut().ok_or(fmt::Error)?.write(0);
            next.write(byte);
            self.0 = rest;
        }
        Ok(())
    }
}

impl Write for CText<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes())
    }
}
