//! Finding pools in a file of raw memory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hvtrace::{Header, MAGIC};
use memchr::memmem;

use crate::Input;

const WINDOW: usize = 1 << 20;
/// Where a pool's schema starts.
pub(super) const SCHEMA_OFFSET: usize = 256;
/// The search ends after this many valid headers.
const MOST_HEADERS: usize = 1024;
/// This many headers without a schema are tried as pools in scattered pages. Each costs a search.
const MOST_SCATTERED: usize = 4;
/// A longer schema counts as damaged. The search also ends after four times as much in all.
const MOST_SCHEMA_BYTES: usize = 16 << 20;

/// A valid header in a file.
#[derive(Clone, Debug)]
pub struct Found {
    /// Where the pool starts.
    pub offset: u64,
    /// What it says.
    pub header: Header,
    /// Its schema's text, as far as the file has it.
    pub schema: String,
    /// Whether that text matches its checksum.
    pub is_intact: bool,
}

impl Found {
    /// The pool that starts at `offset`.
    pub fn at(input: &Input, offset: u64) -> Result<Self, hvtrace::Error> {
        let mut bytes = Vec::new();
        input.read_into(offset, Header::BYTES, &mut bytes);
        let header = Header::parse(&bytes)?;
        let length = MOST_SCHEMA_BYTES.min(header.schema_bytes as usize);
        input.read_into(offset + SCHEMA_OFFSET as u64, length, &mut bytes);
        let is_intact = crc32fast::hash(&bytes) == header.schema_crc;
        Ok(Self { offset, header, schema: String::from_utf8_lossy(&bytes).into(), is_intact })
    }
}

/// Every pool in `input`, at any alignment. Memory also holds stray copies of headers, so one
/// without its schema counts only if there is no better.
pub fn find(input: &Input) -> Vec<Found> {
    let (finder, mut window) = (memmem::Finder::new(&MAGIC), Vec::new());
    let (mut pools, mut strays, mut start) = (Vec::new(), Vec::new(), 0);
    let mut schema_bytes = 0;
    while start < input.len() {
        input.read_into(start, WINDOW + Header::BYTES, &mut window);
        let mut taken = 0;
        for at in finder.find_iter(&window).take_while(|&at| at < WINDOW) {
            let offset = start + at as u64;
            if offset < taken || Header::parse(&window[at..]).is_err() {
                continue;
            }
            let Ok(found) = Found::at(input, offset) else { continue };
            schema_bytes += found.schema.len();
            if found.is_intact {
                taken = offset + found.header.layout().map_or(0, |it| it.data_pages().end) as u64;
                pools.push(found);
            } else {
                strays.push(offset);
            }
            if pools.len() + strays.len() == MOST_HEADERS || schema_bytes > 4 * MOST_SCHEMA_BYTES {
                taken = u64::MAX;
            }
        }
        start = input.skip_zeros(taken.max(start + WINDOW as u64));
    }
    let first_strays = strays.iter().take(MOST_SCATTERED);
    for stray in first_strays.filter_map(|&offset| Found::at(input, offset).ok()) {
        let is_copy = pools.iter().any(|pool| pool.header == stray.header);
        if !is_copy && super::gather_scattered(input, &stray).is_some() {
            pools.push(stray);
        }
    }
    if pools.is_empty() {
        pools.extend(strays.first().and_then(|&offset| Found::at(input, offset).ok()));
    }
    pools
}

/// Splits `FILE@OFFSET`, unless a file has that very name. The offset is decimal, or hexadecimal
/// after `0x`.
pub fn split_offset(path: &Path) -> Option<(&Path, u64)> {
    let bytes = path.as_os_str().as_bytes();
    let at = memchr::memrchr(b'@', bytes).filter(|_| !path.exists())?;
    let offset = parse_offset(str::from_utf8(&bytes[at + 1..]).ok()?)?;
    Some((Path::new(OsStr::from_bytes(&bytes[..at])), offset))
}

pub(super) fn parse_offset(text: &str) -> Option<u64> {
    let digits = text.to_ascii_lowercase().replace('_', "");
    digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16))
        .ok()
}
