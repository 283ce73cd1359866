//! What mailers and logs put before each line of a trace.

/// Mail is seldom quoted more deeply.
const MOST_PREFIXES: usize = 16;
/// No time in brackets, host name or tag is longer.
const MOST_PART_BYTES: usize = 80;
const MONTHS: [&[u8]; 12] = [
    b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec",
];

/// `line` itself, and then what is left of it as each of its prefixes is taken off.
pub(crate) fn behind_prefixes(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut next = Some(line);
    std::iter::from_fn(move || {
        let current = next?;
        next = strip_prefix(current);
        Some(current)
    })
    .take(MOST_PREFIXES)
}

/// `line` without any of its prefixes.
pub(crate) fn without_prefixes(line: &[u8]) -> &[u8] {
    behind_prefixes(line).last().unwrap_or(line)
}

/// Takes off one prefix and the one space after it. Further spaces belong to the line.
fn strip_prefix(line: &[u8]) -> Option<&[u8]> {
    let rest = match line {
        [b'>', rest @ ..] | [b'&', b'g', b't', b';', rest @ ..] => rest,
        // The level that `dmesg -r` shows.
        [b'<', b'0'..=b'7', b'>', rest @ ..] => rest,
        [b'[', ..] => {
            let rest = strip_bracketed_time(line)?;
            strip_program(rest).unwrap_or(rest)
        }
        [b'0'..=b'9', ..] => {
            let rest = strip_iso_time(line)?;
            strip_program(rest).unwrap_or(rest)
        }
        [b'A'..=b'Z', ..] => strip_origin(strip_syslog_time(line)?)?.1,
        _ => return None,
    };
    Some(rest.strip_prefix(b" ").unwrap_or(rest))
}

/// `[   12.345678]` and `[Wed Dec 30 03:55:28 2026]` of dmesg, or a terminal's `[03:55:28.123]`.
/// A whole number in brackets is a CPU, or eventlib's time.
fn strip_bracketed_time(line: &[u8]) -> Option<&[u8]> {
    let (inside, rest) = split_at(line.strip_prefix(b"[")?, b']')?;
    let is_time = inside.last()?.is_ascii_digit() && inside.iter().any(|it| b".:".contains(it));
    // The kernel may add the thread or CPU that printed: `[  T123]` or `[    C0]`.
    let caller = rest.strip_prefix(b"[").and_then(|rest| split_at(rest, b']'));
    let caller = caller.filter(|(id, _)| matches!(id.trim_ascii_start(), [b'T' | b'C', ..]));
    is_time.then_some(caller.map_or(rest, |(_, rest)| rest))
}

/// `2026-12-30T03:55:28`, with any fraction and zone.
fn strip_iso_time(line: &[u8]) -> Option<&[u8]> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', ..] = line else { return None };
    Some(&line[memchr::memchr(b' ', line)?..])
}

/// `Dec 30 03:55:28`, with any fraction. The day may be padded with a space.
fn strip_syslog_time(line: &[u8]) -> Option<&[u8]> {
    let (month, rest) = line.split_at_checked(3)?;
    let [b' ', _, b'0'..=b'9', b' ', _, _, b':', _, _, b':', rest @ ..] = rest else { return None };
    MONTHS.contains(&month).then_some(&rest[memchr::memchr(b' ', rest)?..])
}

/// ` host tag:`, as the journal writes after a time. Returns the tag and what follows.
fn strip_origin(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (host, rest) = split_at(text.strip_prefix(b" ")?, b' ')?;
    let (tag, rest) = split_at(rest, b':')?;
    (!host.is_empty() && !tag.contains(&b' ')).then_some((tag, rest))
}

/// ` host kernel:` or ` host name[pid]:`. Other words before a colon may be the line's own.
fn strip_program(text: &[u8]) -> Option<&[u8]> {
    let (tag, rest) = strip_origin(text)?;
    (tag == b"kernel" || tag.ends_with(b"]")).then_some(rest)
}

/// What comes before and after the first `separator`, if that is near the start.
fn split_at(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().take(MOST_PART_BYTES).position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_go_and_the_indentation_stays() {
        let prefixes = [
            "> ",
            ">> > ",
            "&gt; ",
            "[   12.345678] ",
            "<4>[   12.345678][  T123] ",
            "[Wed Dec 30 03:55:28 2026] ",
            "[   12.345678] host kernel: ",
            "Dec  3 03:55:28 host qemu: ",
            "> Dec 30 03:55:28.000001 host qemu[12]: [1.5] ",
            "2026-12-30T03:55:28+0000 host qemu[12]: ",
            "2026-12-30T03:55:28.1234567Z ",
        ];
        for prefix in prefixes {
            let line = format!("{prefix}  a-1 [002] 1.5: b: c");
            assert_eq!(without_prefixes(line.as_bytes()), b"  a-1 [002] 1.5: b: c", "{prefix}");
        }
    }

    #[test]
    fn the_starts_of_events_are_no_prefixes() {
        for line in ["[002] d..1. 1.5: b: c", "[1000] Event e: a=1", "<idle>-0 [000]", "7@1.5:e"] {
            assert_eq!(without_prefixes(line.as_bytes()), line.as_bytes());
        }
    }
}
