//! The syntax of a line. It knows no event and no key.

use crate::numbers::in_base;
use crate::text::without_prefixes;

/// No log puts more before a line.
const MOST_PREFIX_BYTES: usize = 256;

/// The start of an event: `[ticks] Event name:`, with or without the brackets.
pub struct Head<'a> {
    pub time: u64,
    pub name: &'a [u8],
    pub rest: &'a [u8],
}

/// The event on a line. Anything may come before one that has its brackets.
pub fn find_head(line: &[u8]) -> Option<Head<'_>> {
    let start = &line[..line.len().min(MOST_PREFIX_BYTES)];
    let mut brackets = memchr::memchr_iter(b'[', start);
    head(line)
        .or_else(|| head(without_prefixes(line)))
        .or_else(|| brackets.find_map(|at| head(&line[at..])))
}

fn head(line: &[u8]) -> Option<Head<'_>> {
    let line = line.trim_ascii_start();
    let line = line.strip_prefix(b"[").unwrap_or(line).trim_ascii_start();
    let (digits, rest) = line.split_at(line.iter().take_while(|it| it.is_ascii_digit()).count());
    let rest = rest.trim_ascii_start();
    let rest = rest.strip_prefix(b"]").unwrap_or(rest).trim_ascii_start();
    let rest =
        rest.get(5..).filter(|_| rest[..5].eq_ignore_ascii_case(b"Event"))?.trim_ascii_start();
    let (name, rest) = rest.split_at(name_length(rest));
    let rest = rest.trim_ascii_start().strip_prefix(b":").filter(|_| !name.is_empty())?;
    Some(Head { time: number(digits, 10)?, name, rest })
}

fn name_length(text: &[u8]) -> usize {
    text.iter()
        .take_while(|&&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-'))
        .count()
}

/// Whether the line starts with `key=`, as the rest of a wrapped event does.
pub fn continues(line: &[u8]) -> bool {
    pair(line.trim_ascii_start()).is_some()
}

/// The key at the start of `text`, its value with any quotes, and what follows them.
pub fn pair(text: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (key, rest) = text.split_at(name_length(text));
    let rest = rest.strip_prefix(b"=").filter(|_| !key.is_empty())?;
    let mut is_escaped = false;
    let closes = |&byte: &u8| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    };
    let quoted = rest.strip_prefix(b"\"").and_then(|inside| inside.iter().position(closes));
    let word = || rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len());
    let (value, rest) = rest.split_at(quoted.map_or_else(word, |length| length + 2));
    Some((key, value, rest.trim_ascii_start()))
}

/// Digits of `radix`, or hexadecimal ones after `0x`.
pub fn number(text: &[u8], radix: u32) -> Option<u64> {
    match text {
        [b'0', b'x' | b'X', digits @ ..] => in_base(digits, 16),
        _ => in_base(text, radix),
    }
}
