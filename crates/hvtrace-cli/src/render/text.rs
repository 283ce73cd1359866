//! Text from a trace stays text: it cannot move the cursor, reorder a line or hide.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether a terminal would obey `c` rather than show it: controls, line separators, and
/// characters that set direction or are invisible.
pub fn is_harmful(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// `text` with its harmful characters written as `\n` or `\u{1b}`.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_harmful(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// The terminal columns that `text` takes.
pub fn width(text: &str) -> usize {
    text.width()
}

/// `text` in at most `columns` columns, with `…` where it was cut. A label keeps the ids in
/// brackets that tell it from others of its name, if they leave room for some of the name.
pub fn shorten(text: &str, columns: usize) -> Cow<'_, str> {
    if width(text) <= columns {
        return text.into();
    }
    let (name, ids) = text.split_at(text.rfind(" (").unwrap_or(text.len()));
    let (text, ids) = if width(ids) + 6 <= columns { (name, ids) } else { (text, "") };
    let mut used = 1 + width(ids);
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    text.chars().take_while(fits).chain(['…']).chain(ids.chars()).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_label_keeps_its_ids() {
        assert_eq!(shorten("a-long-server-name (thread 12/3)", 24), "a-long-se… (thread 12/3)");
        assert_eq!(shorten("a-long-server-name (thread 12/3)", 12), "a-long-serv…");
    }

    #[test]
    fn controls_and_direction_marks_are_spelled_out() {
        assert_eq!(escape("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn shortening_counts_columns() {
        assert_eq!(shorten("仮想機械", 6), "仮想…");
        assert_eq!(shorten("guest", 5), "guest");
    }
}
