//! As much of BTF, the kernel's description of its own types, as our kprobes need.
//!
//! The format is in the kernel's `Documentation/bpf/btf.rst`. Numbers are in this machine's order.

const MAGIC: u16 = 0xeb9f;

/// The kinds of type that are looked into.
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const FUNCTION: u32 = 12;

/// A type's name, its kind and count of members, and its size or the type that it refers to.
const TYPE_BYTES: usize = 12;
/// A member's name, type and offset.
const MEMBER_BYTES: usize = 12;
/// How deep anonymous structs and unions are followed.
const NESTING: u32 = 4;

pub(super) struct Btf<'a> {
    /// The first has the id 1, as 0 is `void`.
    types: Vec<Type<'a>>,
    strings: &'a [u8],
}

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    kind: u32,
    /// In a struct, the upper byte of each member's offset is then the width of a bit field.
    has_bit_fields: bool,
    refers_to: u32,
    members: &'a [u8],
}

impl<'a> Btf<'a> {
    /// `None` if the bytes are no BTF, are cut short or hold a kind of type that is newer than this.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        if u16::from_ne_bytes(*bytes.first_chunk()?) != MAGIC {
            return None;
        }
        let body = bytes.get(word(bytes, 4)? as usize..)?;
        let mut rest = body.get(word(bytes, 8)? as usize..)?.get(..word(bytes, 12)? as usize)?;
        let strings = body.get(word(bytes, 16)? as usize..)?.get(..word(bytes, 20)? as usize)?;

        let mut types = Vec::new();
        while !rest.is_empty() {
            let info = word(rest, 4)?;
            let kind = info >> 24 & 0x7f;
            let length = TYPE_BYTES + trailing_bytes(kind, info as usize & 0xff_ffff)?;
            types.push(Type {
                name: word(rest, 0)?,
                kind,
                has_bit_fields: info >> 31 == 1,
                refers_to: word(rest, 8)?,
                members: rest.get(TYPE_BYTES..length)?,
            });
            rest = &rest[length..];
        }
        Some(Self { types, strings })
    }

    /// Where `member` lies in `struct structure`, in bytes.
    pub fn offset(&self, structure: &str, member: &str) -> Option<u32> {
        self.offset_in(self.find(STRUCT, structure)?, member, NESTING)
    }

    pub fn has_union(&self, name: &str) -> bool {
        self.find(UNION, name).is_some()
    }

    /// Whether there is such a function, and it is not `void`.
    pub fn returns_value(&self, function: &str) -> bool {
        let prototype = self.find(FUNCTION, function).and_then(|found| self.get(found.refers_to));
        prototype.is_some_and(|prototype| prototype.refers_to != 0)
    }

    fn offset_in(&self, outer: Type<'_>, wanted: &str, nesting: u32) -> Option<u32> {
        outer.members.chunks_exact(MEMBER_BYTES).find_map(|member| {
            let mask = if outer.has_bit_fields { 0xff_ffff } else { u32::MAX };
            let offset = (word(member, 8)? & mask) / 8;
            let name = word(member, 0)?;
            if name != 0 {
                return self.is_named(name, wanted).then_some(offset);
            }
            let inner = self.get(word(member, 4)?)?;
            if !matches!(inner.kind, STRUCT | UNION) {
                return None;
            }
            offset.checked_add(self.offset_in(inner, wanted, nesting.checked_sub(1)?)?)
        })
    }

    fn get(&self, id: u32) -> Option<Type<'a>> {
        self.types.get((id as usize).checked_sub(1)?).copied()
    }

    fn find(&self, kind: u32, name: &str) -> Option<Type<'a>> {
        self.types.iter().find(|it| it.kind == kind && self.is_named(it.name, name)).copied()
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let string = self.strings.get(offset as usize..).unwrap_or_default();
        string.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }
}

/// The size of what follows a type of `kind` that has `count` members.
fn trailing_bytes(kind: u32, count: usize) -> Option<usize> {
    Some(match kind {
        // A pointer, a declaration, a typedef, three qualifiers, a function, a float, a type's tag.
        2 | 7..=FUNCTION | 16 | 18 => 0,
        // An integer, a variable, a declaration's tag.
        1 | 14 | 17 => 4,
        // An array.
        3 => 12,
        // An enum, a function's prototype.
        6 | 13 => 8 * count,
        // A struct, a union, a section, an enum of 64 bits.
        STRUCT | UNION | 15 | 19 => 12 * count,
        _ => return None,
    })
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `union { int inner; }`, `struct outer { int first: 3; union { .. }; }` and `int outer(void)`.
    fn example() -> Vec<u8> {
        let strings = b"\0outer\0first\0inner\0";
        let (outer, first, inner) = (1, 7, 13);
        let types = [
            &[0, 1 << 24, 4, 32][..],
            &[0, UNION << 24 | 1, 4, inner, 1, 0],
            &[outer, 1 << 31 | STRUCT << 24 | 2, 16, first, 1, 3 << 24 | 32, 0, 2, 64],
            &[0, 13 << 24, 1],
            &[outer, FUNCTION << 24, 4],
        ]
        .concat();
        let type_bytes = 4 * types.len() as u32;
        let header = [24, 0, type_bytes, type_bytes, strings.len() as u32];
        let mut bytes = [MAGIC.to_ne_bytes(), [1, 0]].concat();
        bytes.extend(header.iter().chain(&types).flat_map(|word| word.to_ne_bytes()));
        bytes.extend(strings);
        bytes
    }

    #[test]
    fn members_are_found_through_bit_fields_and_anonymous_unions() {
        let bytes = example();
        let btf = Btf::parse(&bytes).unwrap();
        assert_eq!(btf.offset("outer", "first"), Some(4));
        assert_eq!(btf.offset("outer", "inner"), Some(8));
        assert_eq!(btf.offset("outer", "inn"), None);
        assert!(btf.returns_value("outer"));
        assert!(!btf.returns_value("first"));
    }

    #[test]
    fn what_is_cut_is_refused_and_no_changed_byte_panics() {
        let bytes = example();
        for at in 0..bytes.len() {
            assert!(Btf::parse(&bytes[..at]).is_none());
            for value in 0..=u8::MAX {
                let mut changed = bytes.clone();
                changed[at] = value;
                if let Some(btf) = Btf::parse(&changed) {
                    btf.offset("outer", "inner");
                    btf.returns_value("outer");
                }
            }
        }
    }
}
