//! The notation for fields in [`super::tables`].
//!
//! `name:type` is a field that follows the one before, with no padding. The name `_` only skips.
//! `name:type/shift/width` is some bits of a value, and does not move on.

use hvtrace_model::{Field, Kind, Labels, Location};

use super::tables::{HYPERCALLS, INTERRUPT_SOURCES, SHUTDOWN_REASONS};
use crate::x86::{self, numbered};
use crate::xen::Vendor;
use crate::xen::source::{Release, Variant, exit_names};

/// The bytes of the types `entry` and `address`.
#[derive(Clone, Copy)]
pub struct Widths {
    pub entry: u32,
    pub address: u32,
}

impl Widths {
    pub const NARROW: Self = Self { entry: 4, address: 4 };
    pub const PAE: Self = Self { entry: 8, address: 4 };
    pub const WIDE: Self = Self { entry: 8, address: 8 };
}

pub struct Layouts {
    release: Release,
    enums: [(&'static str, Labels); 6],
}

impl Layouts {
    pub fn new(variant: &Variant) -> Self {
        let list = |names| Labels::new(numbered(0, names).collect());
        let enums = [
            ("exit", exit_names(variant.vendor)),
            ("svm_exit", exit_names(Some(Vendor::Amd))),
            ("exception", x86::exceptions()),
            ("hypercall", list(HYPERCALLS)),
            ("interrupt_source", list(INTERRUPT_SOURCES)),
            ("shutdown", list(SHUTDOWN_REASONS)),
        ];
        Self { release: variant.release, enums }
    }

    /// # Panics
    /// If `layout`, which is always ours, breaks the notation.
    pub fn fields(&self, layout: &str, widths: Widths) -> Vec<Field> {
        let (mut fields, mut offset) = (Vec::new(), 0);
        for item in layout.split_whitespace() {
            let mut parts = item.split([':', '/']);
            let (name, type_name) = (parts.next().expect(item), parts.next().expect(item));
            let mut bits = parts.map(|number| number.parse().expect(item));
            match type_name {
                "words" => fields.push(Field::new(
                    name,
                    Location::Tail { offset },
                    Kind::array(4, Kind::Hex),
                )),
                "order" => fields.extend(self.page_order(offset, true)),
                "new_order" => fields.extend(self.page_order(offset, false)),
                _ => {
                    let (size, kind) = self.scalar(type_name, widths);
                    if let Some((shift, width)) = bits.next().zip(bits.next()) {
                        let location = Location::Bits { offset, size: size as u8, shift, width };
                        fields.push(Field::new(name, location, kind));
                        continue;
                    }
                    if name != "_" {
                        fields.push(Field::at(name, offset, size, kind));
                    }
                    offset += size;
                }
            }
        }
        fields
    }

    fn scalar(&self, type_name: &str, widths: Widths) -> (u32, Kind) {
        if let Some((_, labels)) = self.enums.iter().find(|(name, _)| *name == type_name) {
            return (4, Kind::Enum(labels.clone()));
        }
        let sized = |kind| (type_name[1..].parse::<u32>().expect(type_name) / 8, kind);
        match (type_name, &type_name[..1]) {
            ("entry", _) => (widths.entry, Kind::Hex),
            ("address", _) => (widths.address, Kind::Hex),
            (_, "i") => sized(Kind::Signed),
            (_, "x") => sized(Kind::Hex),
            (_, "b") => sized(Kind::Bool),
            _ => sized(Kind::Unsigned),
        }
    }

    /// Xen 4.18 moved this field without changing its record's size. If the release is not known,
    /// both places are shown.
    fn page_order(&self, offset: u32, was_logged: bool) -> Vec<Field> {
        let old = |name| was_logged.then(|| Field::at(name, offset, 2, Kind::Unsigned));
        let new = |name| Some(Field::at(name, offset + 2, 4, Kind::Unsigned));
        let fields = match self.release {
            Release::V3_1 | Release::Before4_18 => [old("order"), None],
            Release::Since4_18 => [None, new("order")],
            Release::Unknown => [old("order_before_4_18"), new("order_since_4_18")],
        };
        fields.into_iter().flatten().collect()
    }
}
