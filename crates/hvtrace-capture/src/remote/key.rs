//! The secret that an agent shares with its clients.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::error::RemoteError;
use crate::{Cannot, Result};

/// 32 random bytes, kept in a file as 64 hexadecimal digits.
#[derive(Clone)]
pub struct Key(pub(super) [u8; 32]);

impl Key {
    /// Writes a new key to `path`, which must not exist, for its owner's eyes only.
    pub fn create(path: &Path) -> Result<Self> {
        let key = Self(random().cannot("get random bytes")?);
        let digits: String = key.0.iter().map(|byte| format!("{byte:02x}")).collect();
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        file.and_then(|mut file| writeln!(file, "{digits}"))
            .cannot(format_args!("create the key {}", path.display()))?;
        Ok(key)
    }

    /// Reads a key, and refuses one that other users can read or change.
    pub fn load(path: &Path) -> Result<Self> {
        let action = format!("read the key {}", path.display());
        let file = File::open(path).cannot(&action)?;
        let mut text = Vec::new();
        (&file).take(1024).read_to_end(&mut text).cannot(&action)?;
        if file.metadata().cannot(&action)?.mode() & 0o077 != 0 {
            return Err(RemoteError::KeyIsNotPrivate(path.into()).into());
        }
        Self::parse(text.trim_ascii()).ok_or_else(|| RemoteError::NotAKey(path.into()).into())
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let (pairs, []) = text.as_chunks() else { return None };
        let bytes = pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8));
        bytes.collect::<Option<Vec<_>>>()?.try_into().ok().map(Self)
    }
}

/// Bytes from the kernel's generator.
pub(super) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(bytes)
}
