//! What an event's `print fmt` tells of its fields: which are hexadecimal, and names for numbers.

use std::collections::BTreeMap;

use super::expr::evaluate;

/// A `__print_symbolic` or `__print_flags` call.
pub(crate) struct Table<'a> {
    /// The expression that it names, such as `REC->exit_reason & 0xffff`.
    pub subject: &'a str,
    /// Whether its values are bits.
    pub flags: bool,
    pub names: BTreeMap<u64, String>,
}

/// The most tables taken from one format. They can nest, which would otherwise take quadratic time.
const TABLE_LIMIT: usize = 32;

/// Every table of `print`, in order.
pub(crate) fn tables(print: &str) -> impl Iterator<Item = Table<'_>> {
    print.match_indices("__print_").take(TABLE_LIMIT).filter_map(|(at, prefix)| {
        let (function, inside) = print[at + prefix.len()..].split_once('(')?;
        let flags = match function.trim_end_matches("_u64") {
            "symbolic" => false,
            "flags" => true,
            _ => return None,
        };
        let arguments = split_arguments(inside);
        let names = arguments.iter().filter_map(|entry| table_entry(entry)).collect();
        Some(Table { subject: arguments.first()?, flags, names })
    })
}

fn table_entry(text: &str) -> Option<(u64, String)> {
    let [value, name] = split_arguments(text.strip_prefix('{')?)[..] else { return None };
    // A name may be written in pieces: "KVM_EXIT_" "IO".
    let name: String = name.split('"').skip(1).step_by(2).collect();
    Some((evaluate(value)?, name)).filter(|(_, name)| !name.is_empty())
}

/// The fields that `print` shows in hexadecimal or as pointers.
pub(super) fn hex_fields(print: &str) -> Vec<&str> {
    let arguments = split_arguments(print);
    let Some((template, arguments)) = arguments.split_first() else { return Vec::new() };
    let (mut arguments, mut hex) = (arguments.iter(), Vec::new());
    let mut characters = template.chars();
    while characters.any(|c| c == '%') {
        let conversion = characters.by_ref().find(|&c| {
            if c == '*' {
                arguments.next();
            }
            c == '%' || (c.is_ascii_alphabetic() && !"hlLzjt".contains(c))
        });
        let argument = if conversion == Some('%') { None } else { arguments.next() };
        if matches!(conversion, Some('x' | 'X' | 'p')) {
            hex.extend(argument.and_then(|argument| plain_field(argument)));
        }
    }
    hex
}

/// The field's name, if `argument` is one field, perhaps cast, and nothing more.
pub(super) fn plain_field(argument: &str) -> Option<&str> {
    let (before, after) = argument.split_once("REC->")?;
    let name = after.trim_end_matches([')', ' ']);
    let only_casts = before.is_empty() || (before.starts_with('(') && !before.contains('"'));
    (only_casts && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).then_some(name)
}

/// Splits at outermost commas, up to the end or to a bracket that was opened before `text`.
fn split_arguments(text: &str) -> Vec<&str> {
    let (mut arguments, mut start, mut end) = (Vec::new(), 0, text.len());
    let (mut depth, mut quote, mut escaped) = (0usize, None, false);
    for (at, byte) in text.bytes().enumerate() {
        match (quote, byte) {
            (Some(_), _) if escaped => escaped = false,
            (Some(_), b'\\') => escaped = true,
            (Some(open), _) if open == byte => quote = None,
            (Some(_), _) => {}
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'(' | b'{' | b'[') => depth += 1,
            (None, b')' | b'}' | b']') if depth == 0 => {
                end = at;
                break;
            }
            (None, b')' | b'}' | b']') => depth -= 1,
            (None, b',') if depth == 0 => {
                arguments.push(text[start..at].trim());
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    arguments.push(text[start..end].trim());
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINT: &str = r#""%d%% (%*s), at 0x%08llx %ps", REC->n, REC->w, __print_symbolic(REC->why,
        { 0x40 + 1, "A_" "B, }" }, { UNRESOLVED, "c" }, { -1, ((void *)0) }), REC->at, (void *)REC->ip"#;

    #[test]
    fn tables_keep_their_constant_entries() {
        let [table] = &tables(PRINT).collect::<Vec<_>>()[..] else { panic!("one table") };
        assert_eq!((table.subject, table.flags), ("REC->why", false));
        assert_eq!(table.names, BTreeMap::from([(0x41, "A_B, }".to_string())]));
    }

    #[test]
    fn conversions_pair_with_their_arguments() {
        assert_eq!(hex_fields(PRINT), ["at", "ip"]);
    }
}
