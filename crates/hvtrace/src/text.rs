//! Checks an `events!` block and writes its schema, all at compile time.

use crate::schema::Type;
use crate::{MAX_EVENT_ID, MAX_PAYLOAD_BYTES};

/// A name with its roles and their values.
pub type Meaning = (&'static str, &'static [(&'static str, &'static str)]);

pub struct EnumDef {
    pub name: &'static str,
    pub repr: Type<'static>,
    pub values: &'static [(&'static str, u64)],
}

pub struct EventDef {
    pub id: u16,
    pub name: &'static str,
    pub group: &'static str,
    /// Name, type and fixed size.
    pub fields: &'static [(&'static str, Type<'static>, usize)],
    pub meanings: &'static [Meaning],
}

pub struct Block {
    pub groups: &'static [(&'static str, u8)],
    pub enums: &'static [EnumDef],
    pub declarations: &'static [Meaning],
    pub events: &'static [EventDef],
}

/// `for`, which constant functions lack.
macro_rules! each {
    ($item:pat in $slice:expr => $body:block) => {
        let mut rest: &[_] = $slice;
        while let [first, others @ ..] = rest {
            let $item = first;
            $body
            rest = others;
        }
    };
}

/// Text that is measured with `N` = 0, then written with `N` = its length.
pub struct Text<const N: usize> {
    pub bytes: [u8; N],
    pub len: usize,
}

impl<const N: usize> Text<N> {
    pub const fn of(block: &Block) -> Self {
        let mut text = Self { bytes: [0; N], len: 0 };
        let mut mask = 0u64;
        each!(&(name, bit) in block.groups => {
            assert!(mask >> bit & 1 == 0, "two groups have the same bit");
            mask |= 1 << bit;
            text.put("group ").number(bit as u64).put(" ").name(name).end();
        });
        each!(def in block.enums => {
            assert!(matches!(def.repr, Type::Unsigned(_)), "an enum's type must be unsigned");
            text.put("enum ").name(def.name).put(" ").ty(def.repr).end();
            each!(&(name, value) in def.values => {
                text.put("value ").number(value).put(" ").snake_case(name).end();
            });
        });
        each!(declaration in block.declarations => {
            text.put("declare ").meaning(declaration).end();
        });
        each!(event in block.events => {
            text.event(event);
        });
        text
    }

    pub const fn as_str(&self) -> &str {
        match str::from_utf8(&self.bytes) {
            Ok(text) => text,
            Err(_) => panic!("a schema is made of strings"),
        }
    }

    const fn event(&mut self, event: &EventDef) {
        assert!(event.id >= 1 && event.id <= MAX_EVENT_ID, "event ids must be 1 to 4095");
        self.put("event ").number(event.id as u64).put(" ").name(event.name);
        self.put(" ").name(event.group).end();
        let mut payload_bytes = 0;
        each!(&(name, ty, bytes) in event.fields => {
            self.put("field ").name(name).put(" ").ty(ty).end();
            payload_bytes += match ty {
                Type::Str(max) | Type::Bytes(max) => 4 + max.next_multiple_of(4) as usize,
                _ => bytes,
            };
        });
        assert!(payload_bytes <= MAX_PAYLOAD_BYTES, "an event's fields do not fit any chunk");
        each!(meaning in event.meanings => {
            self.put("means ").meaning(meaning).end();
        });
    }

    const fn meaning(&mut self, &(name, roles): &Meaning) -> &mut Self {
        self.name(name).put("(");
        let mut separator = "";
        each!(&(role, value) in roles => {
            self.put(separator).name(role).put(" = ").name(value);
            separator = ", ";
        });
        self.put(")")
    }

    const fn ty(&mut self, ty: Type<'_>) -> &mut Self {
        match ty {
            Type::Unsigned(bytes) => self.put("u").number(bytes as u64 * 8),
            Type::Signed(bytes) => self.put("i").number(bytes as u64 * 8),
            Type::Hex(bytes) => self.put("hex").number(bytes as u64 * 8),
            Type::Bool => self.put("bool"),
            Type::Enum(name) => self.put("enum ").name(name),
            Type::Str(max) => self.put("str ").number(max as u64),
            Type::Bytes(max) => self.put("bytes ").number(max as u64),
        }
    }

    /// An identifier, without the `r#` that a keyword needs in Rust.
    const fn name(&mut self, name: &str) -> &mut Self {
        match name.as_bytes() {
            [b'r', b'#', ..] => self.put(name.split_at(2).1),
            _ => self.put(name),
        }
    }

    const fn snake_case(&mut self, name: &str) -> &mut Self {
        let mut previous = b'_';
        each!(&byte in name.as_bytes() => {
            let ends_word = previous.is_ascii_lowercase() || previous.is_ascii_digit();
            if ends_word && byte.is_ascii_uppercase() {
                self.byte(b'_');
            }
            self.byte(byte.to_ascii_lowercase());
            previous = byte;
        });
        self
    }

    const fn number(&mut self, value: u64) -> &mut Self {
        if value >= 10 {
            self.number(value / 10);
        }
        self.byte(b'0' + (value % 10) as u8)
    }

    const fn put(&mut self, text: &str) -> &mut Self {
        each!(&byte in text.as_bytes() => {
            self.byte(if byte == b'\n' { b' ' } else { byte });
        });
        self
    }

    const fn end(&mut self) {
        self.byte(b'\n');
    }

    const fn byte(&mut self, byte: u8) -> &mut Self {
        if self.len < N {
            self.bytes[self.len] = byte;
        }
        self.len += 1;
        self
    }
}
