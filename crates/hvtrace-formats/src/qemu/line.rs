//! One line: `TID@SECONDS.MICROSECONDS:name body`, `ISO-TIME name body`, or `name body`.

use std::time::UNIX_EPOCH;

use crate::text::behind_prefixes;

const MOST_NAME_BYTES: usize = 128;
/// No log puts more before a line.
const MOST_PREFIX_BYTES: usize = 256;

pub struct Event<'a> {
    pub thread: Option<u32>,
    pub wall_ns: Option<u64>,
    pub name: &'a str,
    pub body: &'a [u8],
}

/// The first word, and what follows it.
pub fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) =
        text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

impl<'a> Event<'a> {
    /// The event on a line, which may have prefixes.
    pub fn find(line: &'a [u8]) -> Option<Self> {
        Self::with_thread(line).or_else(|| behind_prefixes(line).find_map(Self::without_thread))
    }

    /// This form is unmistakable, so anything at all may come before it.
    fn with_thread(line: &'a [u8]) -> Option<Self> {
        let start = &line[..line.len().min(MOST_PREFIX_BYTES)];
        memchr::memchr_iter(b'@', start).find_map(|at| {
            let digits = line[..at].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
            let thread = str::from_utf8(&line[at - digits..at]).ok()?.parse().ok()?;
            let (first, body) = word(line[at + 1..].trim_ascii_end());
            let (time, name) = str::from_utf8(first).ok()?.split_once(':')?;
            let wall_ns = Some(seconds_as_ns(time)?);
            is_name(name).then_some(Self { thread: Some(thread), wall_ns, name, body })
        })
    }

    fn without_thread(line: &'a [u8]) -> Option<Self> {
        let mut line = line.trim_ascii();
        let mut wall_ns = None;
        if line.first()?.is_ascii_digit() {
            let (time, rest) = word(line);
            wall_ns = Some(iso_time_as_ns(time)?);
            line = rest;
        }
        let (name, body) = word(line);
        let name = str::from_utf8(name).ok()?;
        // With no thread before it, only its underscore tells a name from the first word of prose.
        (is_name(name) && name.contains('_')).then_some(Self { thread: None, wall_ns, name, body })
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && name.len() <= MOST_NAME_BYTES
}

fn seconds_as_ns(time: &str) -> Option<u64> {
    let (seconds, fraction) = time.split_once('.')?;
    let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let whole = seconds.parse::<u64>().ok()?.checked_mul(1_000_000_000)?;
    whole.checked_add(fraction.parse::<u64>().ok()? * scale)
}

fn iso_time_as_ns(time: &[u8]) -> Option<u64> {
    let time = humantime::parse_rfc3339(str::from_utf8(time).ok()?).ok()?;
    time.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}
