//! The secret that an agent shares with its clients.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::{Cannot, Error, Result};

/// 32 random bytes, kept in a file as 64 hexadecimal digits.
#[derive(Clone)]
pub struct Key(pub(super) [u8; 32]);

impl Key {
    /// Writes a new key to `path`, which must not exist, for its owner's eyes only.
    pub fn create(path: &Path) -> Result<Self> {
        let key = Self(random()?);
        let digits: String = key.0.iter().map(|byte| format!("{byte:02x}")).collect();
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        file.and_then(|mut file| writeln!(file, "{digits}"))
            .cannot(format_args!("create the key {}", path.display()))?;
        Ok(key)
    }

    /// Reads a key, and refuses one that other users can read or change.
    pub fn load(path: &Path) -> Result<Self> {
        let (name, mut text) = (path.display(), Vec::new());
        let read = File::open(path).and_then(|file| {
            (&file).take(1024).read_to_end(&mut text)?;
            file.metadata()
        });
        if read.cannot(format_args!("read the key {name}"))?.mode() & 0o077 != 0 {
            return Err(Error::new(format!("other users can use {name}: run `chmod 600 {name}`")));
        }
        Self::parse(text.trim_ascii()).ok_or_else(|| {
            let advice = "make one with `hvtrace agent --new-key FILE`";
            Error::new(format!("{name} is no key, which is 64 hexadecimal digits: {advice}"))
        })
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let (pairs, []) = text.as_chunks() else { return None };
        let bytes = pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8));
        bytes.collect::<Option<Vec<_>>>()?.try_into().ok().map(Self)
    }
}

/// Bytes from the kernel's generator.
pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| Error::new(format!("no random bytes: {cause}")))?;
    Ok(bytes)
}
