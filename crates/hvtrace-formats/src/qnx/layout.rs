//! The notation in which `events` lists an event's words.
//!
//! A layout is names, as traceprinter spells them, each with a letter for its type after a colon.
//! `fast | wide` gives another layout for the one-slot form; otherwise that is the start of the
//! wide one.
//!
//! | Letter | Words | Is |
//! |---|---|---|
//! | none | 1 | Hexadecimal |
//! | `d`, `u` | 1 | Signed, unsigned |
//! | `q` | 2 | Hexadecimal |
//! | `p`, `l` | 1, or 2 in a 64-bit event | A pointer, a signed length |
//! | `m`, `M` | 1, 3 | The start of a message |
//! | `s`, `w` | The rest | A string, words |

use hvtrace_model::{Field, Kind, Location};

/// One value in a payload.
#[derive(Clone, Debug)]
pub(super) struct Item {
    /// Its name in traceprinter's text.
    pub label: &'static str,
    pub field: Field,
}

/// The items of the one-slot form, or else of the wide one.
pub(super) fn items(layout: &'static str, fast: bool, wide_pointers: bool) -> Vec<Item> {
    let forms = layout.split_once('|').unwrap_or((layout, layout));
    let pointer = if wide_pointers { 8 } else { 4 };
    let mut offset = 0;
    let item = |text: &'static str| {
        let (label, letter) = text.split_once(':').unwrap_or((text, ""));
        let words = Kind::array(4, Kind::Hex);
        let (size, kind) = match letter {
            "d" => (Some(4), Kind::Signed),
            "u" => (Some(4), Kind::Unsigned),
            "q" => (Some(8), Kind::Hex),
            "p" => (Some(pointer), Kind::Hex),
            "l" => (Some(pointer), Kind::Signed),
            "m" => (Some(4), words),
            "M" => (Some(12), words),
            "s" => (None, Kind::Text),
            "w" => (None, words),
            _ => (Some(4), Kind::Hex),
        };
        let location =
            size.map_or(Location::Tail { offset }, |size| Location::Fixed { offset, size });
        offset += size.unwrap_or(0);
        Item { label, field: Field::new(&identifier(label), location, kind) }
    };
    let all = if fast { forms.0 } else { forms.1 }.split_whitespace().map(item);
    let fits = |item: &Item| match item.field.location {
        Location::Fixed { offset, size } => offset + size <= 8,
        Location::Tail { offset } => offset < 8,
        _ => false,
    };
    all.filter(|item| !fast || fits(item)).collect()
}

/// A name that `--where` and column headers can hold: `info->pid` becomes `info_pid`.
fn identifier(label: &str) -> String {
    let label = label.strip_suffix("msg[0]").map_or(label, |_| label.trim_end_matches("[0]"));
    let parts = label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("_")
}
