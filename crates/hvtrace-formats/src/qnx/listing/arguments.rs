//! What follows the prefix: an event's fields, or the wording that traceprinter has for it.

use std::borrow::Cow;
use std::fmt::{self, Write};

use hvtrace_model::{Event, EventType, Field, Location, Value};

use super::Listing;
use crate::qnx::events::Names;
use crate::qnx::slot::Words;
use crate::qnx::{id, layout};

const IPI_64: u32 = id::IPI | id::WIDE_POINTERS;
const TIMER_FLAGS: &str =
    "ACTIVE ABSOLUTE EXPIRED TOD_BASED TARGET_PROCESS - PRECISE TOLERANT WAKEUP";
const IPI_COMMANDS: &str = "RESCHED TLB_FLUSH SET_SAFE_ASPACE RESCHED_PREEMPT ACK HALT HYP_VMEXIT
    INPROGRESS TRACE_START TRACE_STOP TRACE_FLUSH CLOCK_RUN_IST_ASAP CLOCK_RUN_IST_ON_NEXT_TICK";
const SIGEVENTS: [&str; 8] =
    ["NONE", "SIGNAL", "SIGNAL_CODE", "SIGNAL_THREAD", "PULSE", "UNBLOCK", "INTR", "THREAD"];

/// How the events of one id and length are listed.
pub(super) struct Form {
    pub class: String,
    name: String,
    /// `None` if the event is not QNX's.
    id: Option<u32>,
    /// As QNX 6 prints.
    old: bool,
    fields: Vec<(String, Field)>,
}

impl Form {
    pub fn of_qnx(names: &Names, event: &Event<'_>, old: bool) -> Self {
        let (id, it) = (event.id, names.describe(event.id));
        let number = id & id::CALL_NUMBER;
        let (class, name) = match (it.class.as_str(), it.name.as_str()) {
            ("INT_CALL", name) => (it.class.clone(), format!("KER_{name}/{number}")),
            ("KER_EXIT", "SYNC_CONDVAR_SIGNAL") => (it.class, format!("SYNC_CONDVAR_SIG/{number}")),
            ("KER_CALL" | "KER_EXIT", name) => (it.class.clone(), format!("{name}/{number:02}")),
            ("INTERRUPT", _) if irq_word(id).is_some() => (it.name, String::new()),
            ("THREAD" | "PROCESS" | "COMM", name) if old => {
                (it.class.clone(), format!("{name:<13}"))
            }
            ("SYSTEM", name) if it.wide_pointers => (it.class.clone(), format!("{name}_64")),
            _ => (it.class, it.name),
        };
        let items = layout::items(it.layout, event.payload.len() <= 8, it.wide_pointers);
        let label = |item: &layout::Item| match old && item.label.ends_with("msg[0]") {
            true => item.field.name.clone(),
            false => item.label.into(),
        };
        let fields = items.into_iter().map(|item| (label(&item), item.field)).collect();
        Self { class, name, id: Some(id), old, fields }
    }

    pub fn of_other(kind: &EventType) -> Self {
        let text = |text: &str| printable(text.as_bytes());
        let fields = kind.fields.iter().map(|field| (text(&field.name), field.clone())).collect();
        let (class, name) = (text(&kind.group.to_uppercase()), text(&kind.name));
        Self { class, name, id: None, old: false, fields }
    }

    /// An interrupt's event goes by its number.
    pub fn name(&self, words: Words<'_>) -> Cow<'_, str> {
        match self.id.and_then(irq_word).and_then(|index| words.word(index)) {
            Some(irq) => format!("{irq:#010x} ({})", irq as i32).into(),
            None => self.name.as_str().into(),
        }
    }

    /// Writes the rest of the event, and ends its line.
    pub fn write(&self, words: Words<'_>, listing: &Listing, out: &mut String) {
        let start = out.len();
        if self.id.and_then(|id| self.own_wording(id, words, out)).is_none() {
            out.truncate(start);
            let spread = !listing.one_line && self.id.is_some() && words.bytes.len() > 8;
            _ = self.write_fields(words, spread, out);
        }
        if listing.raw_words {
            *out += " words:";
            _ = write_words((0..).map_while(|index| words.word(index).map(u64::from)), out);
        }
        let frames = matches!(self.id, Some(id::BUFFER | id::BUFFER_END | id::DROPPED));
        *out += if frames && !self.old { "\n\n" } else { "\n" };
    }

    fn write_fields(&self, words: Words<'_>, spread: bool, out: &mut String) -> fmt::Result {
        for (label, field) in &self.fields {
            let Some(value) = field.read(words.bytes, words.big_endian) else { continue };
            let bytes = field.bytes(words.bytes, words.big_endian).unwrap_or_default();
            if bytes.is_empty() && matches!(value, Value::Array(_)) {
                continue;
            }
            if spread { write!(out, "\n{label:>26}:") } else { write!(out, " {label}:") }?;
            match value {
                Value::Unsigned(n) | Value::Enum(n, None) => write!(out, "{n}"),
                Value::Signed(n) => write!(out, "{n}"),
                Value::Hex(n) if bytes.len() > 4 => write!(out, "{n:#018x}"),
                Value::Hex(n) => write!(out, "{n:#010x}"),
                Value::Bool(on) => write!(out, "{}", u8::from(on)),
                Value::Float(n) => write!(out, "{n}"),
                Value::Enum(_, Some(name)) => out.write_str(&printable(name.as_bytes())),
                Value::Text(text) => out.write_str(&printable(text)),
                Value::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")),
                Value::Array(numbers) => {
                    if self.id.is_some() && matches!(field.location, Location::Fixed { .. }) {
                        write!(out, "\"{}\" ", plain_text(bytes).unwrap_or_default())?;
                    }
                    write_words(numbers.filter_map(|number| number.integer()), out)
                }
            }?;
        }
        Ok(())
    }

    /// `None` if the event has no wording of its own, or is too short for it.
    fn own_wording(&self, id: u32, words: Words<'_>, out: &mut String) -> Option<()> {
        let (a, b) = (words.word(0)?, words.word(1)?);
        let signed = |index| words.word(index).map(|word| word as i32);
        match id {
            id::BUFFER => {
                if self.old
                    && let Some(start) = out.strip_suffix(" :BUFFER").map(str::len)
                {
                    out.replace_range(start.., ": BUFFER");
                }
                write!(out, " sequence = {a}, num_events = {b}")
            }
            id::BUFFER_END => write!(out, " cookie1 = {a:x}, cookie2 = {b:x}"),
            id::DROPPED => write!(out, " dropped_events = {a}"),
            id::INT_ENTR => write!(out, "       IP:{b:#010x}"),
            id::INT_ENTR_64 => write!(out, "       IP:{:#018x}", words.double(1)?),
            id::INT_EXIT => write!(out, " inkernel:{b:#010x}"),
            id::INT_HANDLER_ENTR => {
                write!(
                    out,
                    "       PID:{a} IP:{:#010x} AREA:{:#010x}",
                    words.word(2)?,
                    words.word(3)?
                )
            }
            id::INT_HANDLER_ENTR_64 => {
                write!(
                    out,
                    "       PID:{a} IP:{:#018x} AREA:{:#018x}",
                    words.double(2)?,
                    words.double(4)?
                )
            }
            id::INT_HANDLER_EXIT => write_sigevent(words, out)?,
            id::INT_DELIVER => write!(out, "intr_id:{a:#x}({a})"),
            id::THCREATE | id::THDESTROY => return None,
            id::THDEAD..=id::LAST_STATE => {
                write!(out, " pid:{a} tid:{b} ").ok()?;
                if let (Some(priority), Some(policy)) = (signed(2), signed(3)) {
                    write!(out, "priority:{priority} policy:{policy}").ok()?;
                }
                let Some(flags) = words.word(5) else { return Some(()) };
                write!(out, " partition:{} sched_flags:{flags:#010x}", signed(4)?)
            }
            id::TIMER => {
                let flags = words.word(3)?;
                write!(out, " pid:{a} tid:{b} timer_id:{} flags:{flags:#010x}", signed(2)?).ok()?;
                write_flags(flags, TIMER_FLAGS, out)
            }
            IPI_64 => {
                write!(out, " ipicmd = {a:#08x}, ").and_then(|()| write_flags(a, IPI_COMMANDS, out))
            }
            id::IST_ATTACH | id::IST_DETACH => {
                let (irq, cpu, flags) = (words.word(2)?, signed(3)?, words.word(4)?);
                let cpu = if cpu < 0 { String::new() } else { format!(" intr_cpu:{cpu:02}") };
                let event = if flags & 1 << 28 == 0 { "" } else { " EVENT" };
                write!(out, "pid:{a} tid:{b} intr_id:{irq:#x}({irq}){cpu}").ok()?;
                write!(out, " flags:{flags:#010x}{event} ist_prio:{}", signed(5)?)
            }
            _ if id::class(id) == id::USER => self.write_user_event(words, out),
            _ if id::class(id) == id::CALL && id & id::CALL_EXIT != 0 && a == u32::MAX => {
                write!(out, " ret_val:-1, errno:{b}")
            }
            _ => return None,
        }
        .ok()
    }

    fn write_user_event(&self, words: Words<'_>, out: &mut String) -> fmt::Result {
        let terminated = |text: &&str| text.len() < words.bytes.len();
        let text = words
            .user_text()
            .filter(|text| if self.old { words.bytes.len() > 8 } else { terminated(text) });
        if let Some(text) = text {
            write!(out, " STR:\"{}\"", printable(text.as_bytes()))?;
            if self.old {
                return Ok(());
            }
        }
        out.push(',');
        let mut all = (0..).map_while(|index| Some((index, words.word(index)?)));
        all.try_for_each(|(index, word)| write!(out, " d{index}:{word:#010x}"))
    }
}

/// Which word of an event names the interrupt that it enters or leaves.
fn irq_word(id: u32) -> Option<usize> {
    match id {
        id::INT_ENTR | id::INT_ENTR_64 | id::INT_EXIT | id::INT_HANDLER_EXIT => Some(0),
        id::INT_HANDLER_ENTR | id::INT_HANDLER_ENTR_64 => Some(1),
        _ => None,
    }
}

fn write_sigevent(words: Words<'_>, out: &mut String) -> Option<fmt::Result> {
    let kind = *SIGEVENTS.get(words.word(1)? as usize & 0xff)?;
    write!(out, " SIGEVENT:{kind}").ok()?;
    // Only the 32-bit structure's members are known.
    if kind != "PULSE" || words.bytes.len() != 24 {
        return Some(Ok(()));
    }
    let halves = [words.word(4)? & 0xffff, words.word(4)? >> 16];
    let [code, priority] = if words.big_endian { [halves[1], halves[0]] } else { halves };
    let hex = |n: u32| if n == 0 { "0".into() } else { format!("{n:#x}") };
    let (coid, value) = (hex(words.word(2)?), hex(words.word(3)?));
    Some(write!(out, " {coid}:{} {}:{value}", priority as i16, hex(code)))
}

fn write_flags(flags: u32, names: &str, out: &mut String) -> fmt::Result {
    let mut set = crate::x86::numbered(0, names).filter(|&(bit, _)| flags >> bit & 1 != 0);
    set.try_for_each(|(_, name)| write!(out, " {name}"))
}

fn write_words(words: impl Iterator<Item = u64>, out: &mut String) -> fmt::Result {
    out.push('(');
    for (index, word) in words.enumerate() {
        write!(out, "{}{word:#010x}", if index == 0 { "" } else { " " })?;
    }
    out.write_char(')')
}

/// The start of a message, if it is printable up to its NUL.
fn plain_text(bytes: &[u8]) -> Option<&str> {
    let text = bytes.split(|&byte| byte == 0).next()?;
    std::str::from_utf8(text).ok().filter(|_| text.iter().all(|byte| (b' '..=b'~').contains(byte)))
}

/// Text from a trace, with whatever could steer a terminal or end a line escaped.
pub(super) fn printable(text: &[u8]) -> String {
    let mut safe = String::new();
    for c in String::from_utf8_lossy(text).chars() {
        match c {
            ' '..='~' => safe.push(c),
            _ => safe.extend(c.escape_debug()),
        }
    }
    safe
}
