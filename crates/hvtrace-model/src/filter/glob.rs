//! Shell-style patterns, matched without recursion.

/// Whether `text` fits `pattern`, ignoring ASCII case. `*` stands for any run of bytes, `?` for
/// one, and `[a-c]` or `[!a-c]` for one in or outside a set.
pub fn glob_matches(pattern: &str, text: impl AsRef<[u8]>) -> bool {
    let (mut pattern, mut text) = (pattern.as_bytes(), text.as_ref());
    // Only the latest `*` ever needs to take more text.
    let mut retry = None;
    while let [byte, rest @ ..] = text {
        if let [b'*', after @ ..] = pattern {
            (pattern, retry) = (after, Some((after, rest)));
        } else if let Some(after) = match_one(pattern, byte.to_ascii_lowercase()) {
            (pattern, text) = (after, rest);
        } else if let Some((after, later)) = retry {
            (pattern, text) = (after, later);
            retry = later.get(1..).map(|later| (after, later));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// Whether `pattern` can stand for more than one name.
pub(super) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// The rest of `pattern`, if its first item matches the lower-case `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (&first, rest) = pattern.split_first()?;
    if first == b'['
        && let Some(end) = rest.iter().position(|&other| other == b']')
    {
        let fits = match &rest[..end] {
            [b'!' | b'^', set @ ..] => !in_set(set, byte),
            set => in_set(set, byte),
        };
        return fits.then_some(&rest[end + 1..]);
    }
    (first == b'?' || first.to_ascii_lowercase() == byte).then_some(rest)
}

fn in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        let (low, high, rest) = match set {
            [low, b'-', high, rest @ ..] => (low, high, rest),
            [only, rest @ ..] => (only, only, rest),
            [] => return false,
        };
        if (low.to_ascii_lowercase()..=high.to_ascii_lowercase()).contains(&byte) {
            return true;
        }
        set = rest;
    }
}
