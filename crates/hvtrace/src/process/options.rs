//! How a process's pool is made, by its own choice and by its environment's.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{format, io};

use super::file::DEFAULT_DIRECTORY;
use crate::{Geometry, Policy, schema};

const DEFAULT_WAIT_US: u32 = 1_000_000;
/// Unused rings take only addresses, of which a 32-bit process has few.
const DEFAULT_RINGS: u32 = if cfg!(target_pointer_width = "64") { 1024 } else { 128 };

/// How a process's pool is made. Each variable named here overrides its field, which is how
/// `hvtrace record -- COMMAND` sets a pool up before its first event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options<'t> {
    /// The provider's name: 1 to 64 letters, digits, `.`, `_` or `-`.
    pub name: &'t str,
    /// Schema text, as for [`Config`](crate::Config).
    pub schema: &'t [&'t str],
    /// `HVTRACE_DIR`; `/dev/shm` by default.
    pub directory: PathBuf,
    /// `HVTRACE_RINGS`, `HVTRACE_CHUNKS` and `HVTRACE_CHUNK_BYTES`; by default 1,024 rings of 32
    /// chunks of 64 KiB. A ring takes memory only once a thread has used it.
    pub geometry: Geometry,
    /// `HVTRACE_POLICY` and `HVTRACE_WAIT_MS`; `overwrite` by default.
    pub policy: Policy,
    /// `HVTRACE_MASK`: a number, or group names between commas. All groups by default.
    pub mask: u64,
    /// `HVTRACE_KEEP`, 0 or 1: whether the file stays after an orderly end, for a reader that
    /// has yet to open it. After a crash it always stays.
    pub keep: bool,
    /// `HVTRACE_AWAIT_MS`: how long starting waits for a recorder to claim the pool; 0 by default.
    pub await_ms: u32,
    /// The file's permissions; `0o600` by default.
    pub mode: u32,
    /// The clock's rate, if the clock does not know it. The TSC's is measured by default.
    pub hz: Option<u64>,
    /// Whether the variables apply; true by default. A set-user-id program always ignores them.
    pub environment: bool,
    /// `HVTRACE_WAIT_FOR_RECORDER`: no wait runs out while the recorder of this command lives.
    pub(super) waits_for_recorder: bool,
}

impl<'t> Options<'t> {
    /// A private flight recorder with every event on.
    pub fn new(name: &'t str, schema: &'t [&'t str]) -> Self {
        Self {
            name,
            schema,
            directory: DEFAULT_DIRECTORY.into(),
            geometry: Geometry { rings: DEFAULT_RINGS, chunks: 32, chunk_bytes: 64 << 10 },
            policy: Policy::Overwrite,
            mask: u64::MAX,
            keep: false,
            await_ms: 0,
            mode: 0o600,
            hz: None,
            environment: true,
            waits_for_recorder: false,
        }
    }

    /// Applies the environment, and checks the name.
    pub(super) fn resolve(mut self) -> io::Result<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=64).contains(&self.name.len()) || !self.name.bytes().all(is_plain) {
            let expected = "1 to 64 letters, digits, '.', '_' or '-'";
            return Err(invalid("the provider's name", &self.name, expected));
        }
        if !self.environment {
            return Ok(self);
        }
        self.directory = variable("HVTRACE_DIR").map_or(self.directory, PathBuf::from);

        let count = |text: &str| schema::number(text)?.try_into().ok();
        let Geometry { rings, chunks, chunk_bytes } = &mut self.geometry;
        read("HVTRACE_RINGS", rings, "a number", count)?;
        read("HVTRACE_CHUNKS", chunks, "a number", count)?;
        read("HVTRACE_CHUNK_BYTES", chunk_bytes, "a number", count)?;

        let mut limit_us = match self.policy {
            Policy::Wait { limit_us } => limit_us,
            _ => DEFAULT_WAIT_US,
        };
        let microseconds = |text: &str| count(text).and_then(|ms: u32| ms.checked_mul(1000));
        read("HVTRACE_WAIT_MS", &mut limit_us, "a number up to 4294967", microseconds)?;
        let policies = [Policy::Overwrite, Policy::Discard, Policy::Wait { limit_us }];
        let policy = |text: &str| policies.into_iter().find(|policy| policy.name() == text);
        self.policy = policy(self.policy.name()).unwrap_or(self.policy);
        read("HVTRACE_POLICY", &mut self.policy, "overwrite, discard or wait", policy)?;

        let mask = |text: &str| parse_mask(text, self.schema);
        read("HVTRACE_MASK", &mut self.mask, "a number, or group names between commas", mask)?;
        let flag = |text: &str| ["0", "1"].contains(&text).then_some(text == "1");
        read("HVTRACE_KEEP", &mut self.keep, "0 or 1", flag)?;
        read("HVTRACE_AWAIT_MS", &mut self.await_ms, "a number", count)?;
        if variable("HVTRACE_WAIT_MS").is_none() {
            read("HVTRACE_WAIT_FOR_RECORDER", &mut self.waits_for_recorder, "0 or 1", flag)?;
        }
        if self.waits_for_recorder && matches!(self.policy, Policy::Wait { .. }) {
            // The limit is now how often a waiting thread looks whether the recorder lives.
            self.policy = Policy::Wait { limit_us: DEFAULT_WAIT_US };
        }
        Ok(self)
    }
}

/// Names that this schema lacks select nothing: they may be another provider's.
fn parse_mask(text: &str, parts: &[&str]) -> Option<u64> {
    let groups = schema::groups(parts);
    text.split(',').map(str::trim).try_fold(0, |mask, item| {
        if item.starts_with(|c: char| c.is_ascii_digit()) {
            return Some(mask | schema::number(item)?);
        }
        Some(mask | groups.iter().position(|&name| name == Some(item)).map_or(0, |bit| 1 << bit))
    })
}

/// A variable that is set, not empty, and can be trusted.
pub(super) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty() && !super::sys::is_privileged())
}

fn read<T>(
    name: &str,
    field: &mut T,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> io::Result<()> {
    if let Some(value) = variable(name) {
        *field = value.to_str().and_then(parse).ok_or_else(|| invalid(name, &value, expected))?;
    }
    Ok(())
}

fn invalid(what: &str, value: &dyn core::fmt::Debug, expected: &str) -> io::Error {
    let message = format!("{what} is {value:?}, but must be {expected}");
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
