//! `struct hvtrace_config`, and reading what it points to.

use std::ffi::{CStr, c_char};

use hvtrace::schema::template;
use hvtrace::{Geometry, Policy};

use crate::error::Failure;

const DEFAULT_WAIT_US: u32 = 1_000_000;

/// `struct hvtrace_clock`.
#[repr(C)]
pub struct Clock {
    pub now: Option<extern "C" fn() -> u64>,
    pub name: *const c_char,
    pub hz: u64,
}

/// `struct hvtrace_config`.
#[repr(C)]
pub struct Config {
    pub name: *const c_char,
    pub schema: [*const c_char; 8],
    pub clock: Clock,
    pub groups_off: u64,
    pub rings: u32,
    pub chunks: u32,
    pub chunk_bytes: u32,
    pub policy: u32,
    pub page_bytes: u32,
    pub mailbox: bool,
    pub keep: bool,
    pub ignore_environment: bool,
    pub shared_switches: bool,
    pub mode: u32,
    pub wait_us: u32,
    pub directory: *const c_char,
    pub describe: Option<hvtrace::Describe>,
    pub reserved_: [u64; 8],
}

/// A [`Config`] whose strings and policy have been checked.
pub(crate) struct Checked<'a> {
    pub raw: &'a Config,
    pub name: &'a str,
    pub schema: Vec<String>,
    pub clock_name: &'a str,
    pub policy: Policy,
}

impl<'a> Checked<'a> {
    /// # Safety
    /// Each string in `config` is null or valid for `'a`.
    pub unsafe fn new(config: Option<&'a Config>) -> Result<Self, Failure> {
        let raw = config.ok_or(Failure::Misuse("the configuration is NULL"))?;
        if raw.reserved_ != [0; 8] {
            return Err(Failure::Misuse(
                "the configuration must start as zeros, or is for a newer library",
            ));
        }
        // SAFETY: the caller vouches for the strings.
        let schema = raw.schema.iter().map(|&part| unsafe { schema_part(part) });
        let schema = schema.collect::<Result<_, _>>()?;
        let policy = match raw.policy {
            0 => Policy::Overwrite,
            1 => Policy::Discard,
            2 => Policy::Wait { limit_us: or_default(raw.wait_us, DEFAULT_WAIT_US) },
            _ => return Err(Failure::Misuse("`policy` is not an enum hvtrace_policy")),
        };
        // SAFETY: the caller vouches for the strings.
        let name = unsafe { c_text(raw.name) }?;
        if name.is_empty() {
            return Err(Failure::Misuse("the configuration needs a `name`"));
        }
        // SAFETY: the caller vouches for the strings.
        let clock_name = match unsafe { c_text(raw.clock.name) }? {
            "" => "custom",
            name => name,
        };
        Ok(Self { raw, name, schema, clock_name, policy })
    }

    pub fn geometry(&self, default: Geometry) -> Geometry {
        Geometry {
            rings: or_default(self.raw.rings, default.rings),
            chunks: or_default(self.raw.chunks, default.chunks),
            chunk_bytes: or_default(self.raw.chunk_bytes, default.chunk_bytes),
        }
    }
}

pub(crate) fn or_default(value: u32, default: u32) -> u32 {
    if value == 0 { default } else { value }
}

/// The text of one part of a schema, which is plain text or else a block's template.
///
/// # Safety
/// `part` is null, a string, or the result of a `BLOCK_schema()`.
unsafe fn schema_part(part: *const c_char) -> Result<String, Failure> {
    // SAFETY: a template starts with a string too.
    let whole = unsafe { c_text(part) }?;
    let Some(text) = whole.strip_prefix(template::START) else { return Ok(whole.into()) };
    // SAFETY: only the macros write that first line, and they put the numbers after the NUL.
    let numbers = unsafe {
        std::slice::from_raw_parts(part.add(whole.len() + 1).cast(), template::number_bytes(text))
    };
    let mut filled = String::new();
    template::fill(text, numbers, &mut filled).expect("the numbers were counted in this text");
    Ok(filled)
}

/// # Safety
/// `text` is null or valid for `'a`.
unsafe fn c_text<'a>(text: *const c_char) -> Result<&'a str, Failure> {
    // SAFETY: the caller vouches for it.
    let bytes = unsafe { c_bytes(text) };
    str::from_utf8(bytes).map_err(|_| Failure::Misuse("a name or a schema is not UTF-8"))
}

/// The bytes of a C string; none for null.
///
/// # Safety
/// `text` is null or valid for `'a`.
pub(crate) unsafe fn c_bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for a pointer that is not null.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}
