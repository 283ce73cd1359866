//! One event being interpreted: its fields, and where its activities go.

use hvtrace_model::{Activities, Activity, Code, Description, Field, Ticks};

use super::codes::Set;

/// Where an integer field lies. One that the event lacks reads as `None`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Number {
    pub offset: u32,
    pub size: u32,
}

impl Number {
    /// Every event has the thread that logged it.
    const TID: Self = Self { offset: 4, size: 4 };

    /// It loads the eight bytes that end with the field, since a jump by size is slow.
    #[inline(always)]
    fn read(self, payload: &[u8], big_endian: bool) -> Option<u64> {
        if !(1..=8).contains(&self.size) {
            return None;
        }
        let unused_bits = 64 - 8 * self.size;
        let through_field = payload.get(..self.offset as usize + self.size as usize)?;
        let word = through_field.last_chunk().copied().unwrap_or_else(|| padded(through_field));
        let little = u64::from_le_bytes(word) >> unused_bits;
        Some(if big_endian { little.swap_bytes() >> unused_bits } else { little })
    }
}

/// Fewer than eight `bytes`, after zeros.
#[cold]
fn padded(bytes: &[u8]) -> [u8; 8] {
    let mut word = [0; 8];
    word[8 - bytes.len()..].copy_from_slice(bytes);
    word
}

pub(super) struct Record<'a> {
    pub time: Ticks,
    /// The thread that logged it; 0 for the idle task.
    pub tid: u32,
    payload: &'a [u8],
    big_endian: bool,
    out: &'a mut Activities,
}

impl<'a> Record<'a> {
    /// `None` if the payload is too short to be an event.
    #[inline(always)]
    pub fn new(
        time: Ticks,
        payload: &'a [u8],
        big_endian: bool,
        out: &'a mut Activities,
    ) -> Option<Self> {
        let tid = Number::TID.read(payload, big_endian)? as u32;
        Some(Self { time, tid, payload, big_endian, out })
    }

    #[inline(always)]
    pub fn get(&self, field: Number) -> Option<u64> {
        field.read(self.payload, self.big_endian)
    }

    /// A field that is an `int` in the kernel.
    #[inline(always)]
    pub fn signed(&self, field: Number) -> Option<i32> {
        self.get(field).map(|value| value as i32)
    }

    /// Whether the event has the field, and it is not 0.
    #[inline(always)]
    pub fn is_set(&self, field: Number) -> bool {
        self.get(field).is_some_and(|value| value != 0)
    }

    #[inline(always)]
    pub fn code(&self, set: Set, field: Number) -> Option<Code> {
        self.get(field).map(|value| set.code(value))
    }

    /// The bytes of a text field, with whatever follows its NUL.
    #[inline]
    pub fn bytes(&self, field: &Field) -> Option<&'a [u8]> {
        field.bytes(self.payload, self.big_endian)
    }

    pub fn text(&self, field: &Field) -> Option<String> {
        let bytes = self.bytes(field)?.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    }

    /// The integers of an array field.
    pub fn numbers(&self, field: &Field) -> Option<Vec<u64>> {
        match field.read(self.payload, self.big_endian)? {
            hvtrace_model::Value::Array(items) => items.map(|item| item.integer()).collect(),
            _ => None,
        }
    }

    /// Whether the kernel marked it as logged in a hard or soft interrupt.
    pub fn is_marked_as_interrupt(&self) -> bool {
        const HARD_IRQ: u8 = 0x08;
        const SOFT_IRQ: u8 = 0x10;
        const FLAGS_OFFSET: usize = 2;
        self.payload.get(FLAGS_OFFSET).is_some_and(|flags| flags & (HARD_IRQ | SOFT_IRQ) != 0)
    }

    #[inline(always)]
    pub fn say(&mut self, activity: Activity) {
        self.say_at(self.time, activity);
    }

    /// `time` must not be earlier than what this CPU last said.
    #[inline(always)]
    pub fn say_at(&mut self, time: Ticks, activity: Activity) {
        self.out.push((time, activity));
    }

    #[cold]
    pub fn describe(&mut self, description: Description) {
        self.say(Activity::Describe(Box::new(description)));
    }
}
