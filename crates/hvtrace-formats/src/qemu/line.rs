//! One line: `TID@SECONDS.MICROSECONDS:name body`, `ISO-TIME name body`, or `name body`.

use std::time::UNIX_EPOCH;

const MAX_NAME_BYTES: usize = 128;

pub struct Line<'a> {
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

impl<'a> Line<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (first, mut body) = word(text.trim_ascii());
        let (mut name, mut thread, mut wall_ns) = (str::from_utf8(first).ok()?, None, None);
        if let Some((tid, rest)) = name.split_once('@') {
            let time;
            (time, name) = rest.split_once(':')?;
            let (seconds, fraction) =
                time.split_once('.').filter(|it| (1..=9).contains(&it.1.len()))?;
            let fraction = fraction.parse::<u64>().ok()? * 10u64.pow(9 - fraction.len() as u32);
            wall_ns = Some(
                seconds.parse::<u64>().ok()?.checked_mul(1_000_000_000)?.checked_add(fraction)?,
            );
            thread = Some(tid.parse().ok()?);
        } else if name.starts_with(|c: char| c.is_ascii_digit()) {
            let since_epoch =
                humantime::parse_rfc3339(name).ok()?.duration_since(UNIX_EPOCH).ok()?;
            wall_ns = Some(since_epoch.as_nanos().try_into().ok()?);
            let second;
            (second, body) = word(body);
            name = str::from_utf8(second).ok()?;
        }
        // With no thread before it, only its underscore tells a name from the first word of prose.
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && name.len() <= MAX_NAME_BYTES
            && (thread.is_some() || name.contains('_'));
        is_name.then_some(Self { thread, wall_ns, name, body })
    }
}
