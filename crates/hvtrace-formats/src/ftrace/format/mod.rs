//! The text of tracefs's `format` files, which say how each event is laid out.

mod expr;
mod print;

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_model::{EventType, Field, Kind, Location};

pub(super) use print::tables;

/// The field that every event has for the thread that logged it.
pub(super) const TID: &str = "common_pid";

/// A line such as `field:char comm[16]; offset:8; size:16; signed:0;`.
pub(super) struct Declaration<'a> {
    pub name: &'a str,
    pub offset: u32,
    pub size: u32,
    /// The C type, without the brackets of a fixed array.
    c_type: &'a str,
    /// What stands between the brackets after the name.
    brackets: Option<&'a str>,
    signed: bool,
}

/// The fields that `text` declares.
pub(super) fn declarations(text: &str) -> impl Iterator<Item = Declaration<'_>> {
    text.lines().filter_map(|line| {
        let (declared, facts) = line.trim_start().strip_prefix("field")?.split_once(';')?;
        let fact =
            |key: &str| facts.split_once(key)?.1.split(';').next()?.trim().parse::<u32>().ok();
        let declared = declared.split_once(':')?.1.trim();
        let (declared, brackets) = match declared.strip_suffix(']') {
            Some(open) => open.rsplit_once('[').map(|(front, inside)| (front, Some(inside)))?,
            None => (declared, None),
        };
        let (c_type, name) = declared.split_at(declared.rfind([' ', '*'])? + 1);
        let (offset, size, signed) = (fact("offset:")?, fact("size:")?, fact("signed:") == Some(1));
        Some(Declaration { name, offset, size, c_type: c_type.trim(), brackets, signed })
    })
}

/// An event's type and its `print fmt`, or `None` if `text` lacks a name or an id.
pub(super) fn parse<'a>(system: &str, text: &'a str, long: u8) -> Option<(EventType, &'a str)> {
    let (layout, print) = text.split_once("\nprint fmt:").unwrap_or((text, ""));
    let value = |key: &str| layout.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
    let (name, id) = (value("name:")?, value("ID:")?.parse::<u16>().ok()?);
    let hex = print::hex_fields(print);
    let mut named: BTreeMap<_, _> = tables(print)
        .filter(|table| !table.flags && !table.names.is_empty())
        .filter_map(|table| Some((print::plain_field(table.subject)?, table.names)))
        .collect();
    let shown = |field: &Declaration<'_>| field.name == TID || !field.name.starts_with("common_");
    let fields = declarations(layout).filter(shown).map(|declared| {
        let mut field = declared.field(hex.contains(&declared.name), long);
        if let (Some(names), Kind::Unsigned | Kind::Signed | Kind::Hex) =
            (named.remove(declared.name), &field.kind)
        {
            field.kind = enumeration(names, declared.size);
        }
        field
    });
    Some((EventType::new(id.into(), name, system, fields.collect()), print))
}

/// An enum of `size` bytes. Tables write all ones as `-1`, whatever the size.
pub(super) fn enumeration(names: BTreeMap<u64, String>, size: u32) -> Kind {
    let mask = u64::MAX >> (64 - 8 * size.clamp(1, 8));
    Kind::Enum(Arc::new(names.into_iter().map(|(value, name)| (value & mask, name)).collect()))
}

impl Declaration<'_> {
    /// Whether it points to a constant string of the kernel's.
    pub fn is_string_pointer(&self) -> bool {
        self.c_type == "const char *" && self.brackets.is_none()
    }

    fn field(&self, hex: bool, long: u8) -> Field {
        let Self { name, offset, size, c_type, .. } = *self;
        let number = match (hex || c_type.contains('*'), self.signed) {
            (true, _) => Kind::Hex,
            (false, true) => Kind::Signed,
            (false, false) => Kind::Unsigned,
        };
        for (prefix, relative) in [("__data_loc ", false), ("__rel_loc ", true)] {
            if let Some(element) = c_type.strip_prefix(prefix) {
                let kind = array_of(element.trim_end_matches("[]"), None, number, long);
                return Field::new(name, Location::Pointer { offset, relative }, kind);
            }
        }
        if size == 0 {
            return Field::new(
                name,
                Location::Tail { offset },
                array_of(c_type, None, number, long),
            );
        }
        let kind = match self.brackets {
            Some(count) => {
                let stated = count.parse().ok().and_then(|count| size.checked_div(count));
                array_of(c_type, stated, number, long)
            }
            None if c_type == "bool" => Kind::Bool,
            None if matches!(size, 1 | 2 | 4 | 8) => number,
            None => Kind::Bytes,
        };
        // A stack is declared with eight entries, and has as many as it needs.
        let open_ended = name == "caller" && self.brackets.is_some();
        let location =
            if open_ended { Location::Tail { offset } } else { Location::Fixed { offset, size } };
        Field::new(name, location, if open_ended { Kind::array(long, Kind::Hex) } else { kind })
    }
}

/// The kind of an array of `c_type`, whose elements have `stated` bytes if the format says so.
fn array_of(c_type: &str, stated: Option<u32>, number: Kind, long: u8) -> Kind {
    let c_type = c_type.trim_start_matches("const ").trim();
    let size =
        stated.unwrap_or(match c_type.trim_start_matches("unsigned ").trim_start_matches('_') {
            "u16" | "s16" | "short" => 2,
            "u32" | "s32" | "int" => 4,
            "u64" | "s64" | "long long" => 8,
            "long" => long.into(),
            _ => 1,
        });
    match size {
        _ if c_type == "char" => Kind::Text,
        2 | 4 | 8 => Kind::array(size as u8, number),
        _ => Kind::Bytes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_of_field_is_understood() {
        let text = "name: demo\nID: 7\nformat:\n\
            \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
            \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
            \tfield:char comm[TASK_COMM_LEN];\toffset:8;\tsize:16;\tsigned:1;\n\
            \tfield:__rel_loc char[] name;\toffset:24;\tsize:4;\tsigned:0;\n\
            \tfield:unsigned long args[6];\toffset:28;\tsize:24;\tsigned:0;\n\
            \tfield:void *at;\toffset:52;\tsize:4;\n\
            \tfield:int why;\toffset:56;\tsize:4;\tsigned:1;\n\
            \tfield:u32 buf[];\toffset:60;\tsize:0;\tsigned:0;\n\n\
            print fmt: \"%s\", __print_symbolic(REC->why, { -1, \"none\" })\n";
        let expected = vec![
            Field::at(TID, 4, 4, Kind::Signed),
            Field::at("comm", 8, 16, Kind::Text),
            Field::new("name", Location::Pointer { offset: 24, relative: true }, Kind::Text),
            Field::at("args", 28, 24, Kind::array(4, Kind::Unsigned)),
            Field::at("at", 52, 4, Kind::Hex),
            Field::at("why", 56, 4, Kind::labelled([(0xffff_ffff, "none")])),
            Field::new("buf", Location::Tail { offset: 60 }, Kind::array(4, Kind::Unsigned)),
        ];
        assert_eq!(parse("sys", text, 4).unwrap().0, EventType::new(7, "demo", "sys", expected));
    }
}
