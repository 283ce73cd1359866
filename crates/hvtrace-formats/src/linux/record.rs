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
    /// Every event has these two: the context in which it was logged, and the thread.
    const FLAGS: Self = Self { offset: 2, size: 1 };
    const TID: Self = Self { offset: 4, size: 4 };

    #[inline(always)]
    fn read(self, payload: &[u8], big_endian: bool) -> Option<u64> {
        let bytes = payload.get(self.offset as usize..)?;
        let little = match self.size {
            4 => u32::from_le_bytes(*bytes.first_chunk()?).into(),
            8 => u64::from_le_bytes(*bytes.first_chunk()?),
            2 => u16::from_le_bytes(*bytes.first_chunk()?).into(),
            1 => (*bytes.first()?).into(),
            _ => return None,
        };
        Some(if big_endian { little.swap_bytes() >> (64 - 8 * self.size) } else { little })
    }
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
        const HARD_IRQ: u64 = 0x08;
        const SOFT_IRQ: u64 = 0x10;
        self.get(Number::FLAGS).is_some_and(|flags| flags & (HARD_IRQ | SOFT_IRQ) != 0)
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
