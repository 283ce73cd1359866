//! Splits a line into who, where, when and what. Names may hold anything, so it is parsed backwards
//! from the colon that follows the time.

use super::pattern::decimal;
use crate::ftrace::CPU_LIMIT;
use crate::numbers::in_base;
use crate::perf::samples::plain_name;

/// No header is longer, even with an instance's name before it.
const HEADER_LIMIT: usize = 256;
/// Old kernels write four columns of flags, new ones five, and PREEMPT_RT up to eight.
const FLAG_COLUMNS: std::ops::RangeInclusive<usize> = 3..=8;
/// trace-cmd pads a counter to this width, and puts no space before it.
const COUNTER_COLUMNS: usize = 12;
/// The event whose fields are the [`Parsed::Frame`]s on the lines after it.
pub(super) const KERNEL_STACK: &[u8] = b"kernel_stack";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Parsed<'a> {
    Event(Event<'a>),
    /// Events are missing before this CPU's next one.
    Loss {
        cpu: u32,
        count: Option<u64>,
    },
    /// A function on the stack that the event before began to list.
    Frame(&'a [u8]),
    /// A sample of perf's.
    Sample(Sample<'a>),
    /// A line of the call chain of the sample before.
    Place(CodePlace<'a>),
    /// A comment, a heading or the continuation of an event.
    Other,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Event<'a> {
    /// `None` if the text has no such column.
    pub thread: Option<Thread<'a>>,
    pub cpu: u32,
    /// Such as `d.h1.`; empty if the text has no such column.
    pub flags: &'a [u8],
    pub time: Time,
    /// Empty unless perf wrote the line.
    pub system: &'a [u8],
    /// Empty if the line ends before the name does.
    pub name: &'a [u8],
    pub body: &'a [u8],
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Sample<'a> {
    pub thread: Thread<'a>,
    /// A recording that follows one command has none.
    pub cpu: Option<u32>,
    pub time: Time,
    pub period: u64,
    /// The event that was sampled, such as `cycles:P`.
    pub name: &'a str,
    /// `None` if a call chain follows instead.
    pub place: Option<CodePlace<'a>>,
}

/// `ffffffff81250e50 function+0x10 (file)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CodePlace<'a> {
    pub address: u64,
    /// Without its offset.
    pub function: &'a [u8],
    pub file: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Thread<'a> {
    /// With whatever else comes before it on the line.
    pub name: &'a [u8],
    pub tid: u32,
    pub pid: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Time {
    Nanoseconds(u64),
    /// The ticks of a counter, whose rate the text does not give.
    Counter(u64),
}

impl Time {
    pub fn ticks(self) -> u64 {
        let (Self::Nanoseconds(ticks) | Self::Counter(ticks)) = self;
        ticks
    }
}

/// Parses the lines of one text.
pub(super) struct Parser {
    /// The most columns of flags that a line has shown. The last flags may be digits, so where a
    /// counter touches them, only this tells where it starts.
    flag_columns: usize,
}

impl Parser {
    pub fn new() -> Self {
        Self { flag_columns: 4 }
    }

    pub fn parse<'a>(&mut self, line: &'a [u8]) -> Parsed<'a> {
        if let Some(parsed) = self.event(line) {
            return parsed;
        }
        let text = line.trim_ascii();
        if let Some(frame) = text.strip_prefix(b"=>") {
            return Parsed::Frame(first_word(frame.trim_ascii_start()).0);
        }
        if let Some(place) = code_place(text) {
            return Parsed::Place(place);
        }
        match loss(text) {
            Some(loss) => loss,
            None if line.starts_with(b"\t") || is_remark(text) => Parsed::Other,
            None => Parsed::Unknown,
        }
    }

    fn event<'a>(&mut self, line: &'a [u8]) -> Option<Parsed<'a>> {
        if line.starts_with(b"#") {
            return None;
        }
        memchr::memchr_iter(b':', &line[..line.len().min(HEADER_LIMIT)])
            .filter(|&colon| line.get(colon + 1).is_none_or(|&next| next == b' '))
            .find_map(|colon| self.event_from(&line[..colon], &line[colon + 1..]))
    }

    fn event_from<'a>(&mut self, header: &'a [u8], rest: &'a [u8]) -> Option<Parsed<'a>> {
        let (header, time) = self.take_time(header)?;
        let rest = rest.trim_ascii();
        if let Some(sample) = sample(header, time, rest) {
            return Some(Parsed::Sample(sample));
        }
        let Columns { thread_column, cpu, flags } = split_columns(header)?;
        let thread = match thread_column.trim_ascii() {
            [] => None,
            column => Some(thread(column)?),
        };
        let What { system, name, body } = what(rest);
        let event = Event { thread, cpu, flags, time, system, name, body };
        Some(perf_loss(&event).unwrap_or(Parsed::Event(event)))
    }

    /// The header without its time, and the time.
    fn take_time<'a>(&mut self, header: &'a [u8]) -> Option<(&'a [u8], Time)> {
        let header = header.trim_ascii_end();
        let (front, word) = last_word(header);
        if let Some(time) = time(word) {
            return Some((front, time));
        }
        let counter = self.touching_counter(word)?;
        Some((&header[..header.len() - counter.len()], Time::Counter(decimal(counter)?)))
    }

    /// The digits of the counter in `[002]400000000001000`, `d..1.400000000001000` or
    /// `2d..1.400000000001000`.
    fn touching_counter<'a>(&mut self, word: &'a [u8]) -> Option<&'a [u8]> {
        let digits = word.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        if digits < COUNTER_COLUMNS {
            return None;
        }
        let (front, counter) = word.split_at(word.len() - digits);
        if front.ends_with(b"]") {
            return Some(counter);
        }
        let cpu_digits = leading_digits(front);
        let columns = front.len() - cpu_digits;
        if !FLAG_COLUMNS.contains(&columns) {
            return None;
        }
        self.flag_columns = self.flag_columns.max(columns);
        word.get(cpu_digits + self.flag_columns..)
    }
}

/// What follows the time is a period, the event's name, and then a place or nothing. perf can be
/// told to leave the period out.
fn sample<'a>(header: &'a [u8], time: Time, rest: &'a [u8]) -> Option<Sample<'a>> {
    const USUAL_EVENTS: [&str; 3] = ["cycles", "cpu-clock", "task-clock"];
    let (period, rest) = match rest.first()? {
        b'0'..=b'9' => {
            let (period, rest) = first_word(rest);
            (Some(decimal(period)?), rest)
        }
        b'c' | b't' => (None, rest),
        _ => return None,
    };
    let (name, body) = first_word(rest);
    let name = str::from_utf8(name.strip_suffix(b":")?).ok()?;
    let is_tracepoint = plain_name(name).contains(':');
    if is_tracepoint || (period.is_none() && !USUAL_EVENTS.contains(&plain_name(name))) {
        return None;
    }
    let place = if body.is_empty() { None } else { Some(code_place(body)?) };
    let (front, last) = last_word(header);
    let cpu = bracketed_cpu(last);
    let thread = thread(if cpu.is_some() { front } else { header }.trim_ascii())?;
    Some(Sample { thread, cpu, time, period: period.unwrap_or(0), name, place })
}

fn code_place(text: &[u8]) -> Option<CodePlace<'_>> {
    let (address, rest) = first_word(text);
    let address = in_base(address, 16)?;
    let rest = rest.strip_suffix(b")")?;
    // A function of C++ has brackets too, and the path of a file that is gone ends in `(deleted)`.
    let path = rest.strip_suffix(b" (deleted)").unwrap_or(rest);
    let open = memchr::memmem::rfind(path, b" (")?;
    let function = &rest[..open];
    let offset = memchr::memmem::rfind(function, b"+0x").unwrap_or(function.len());
    Some(CodePlace { address, function: &function[..offset], file: &path[open + 2..] })
}

/// Whether the line is empty, a comment, or one of trace-cmd's headings.
fn is_remark(text: &[u8]) -> bool {
    const STARTS: [&[u8]; 4] = [b"#", b"cpus=", b"version = ", b"Warning:"];
    text.is_empty()
        || STARTS.iter().any(|start| text.starts_with(start))
        || (text.starts_with(b"CPU ") && text.ends_with(b" is empty"))
}

/// `CPU:0 [LOST 9 EVENTS]`, `CPU:0 [9 EVENTS DROPPED]`, or `##### CPU 0 buffer started ####`.
fn loss(line: &[u8]) -> Option<Parsed<'static>> {
    let line = std::str::from_utf8(line).ok()?;
    let (cpu, words) = match line.strip_prefix("##### CPU ") {
        Some(rest) => (rest.strip_suffix(" buffer started ####")?, ""),
        None => {
            let (_, rest) = line.split_once("CPU:")?;
            rest.split_once(" [").filter(|(_, words)| words.contains("EVENTS"))?
        }
    };
    let cpu = cpu_number(cpu.as_bytes())?;
    Some(Parsed::Loss { cpu, count: words.split(' ').find_map(|word| word.parse().ok()) })
}

/// What `perf script --show-lost-events` adds.
fn perf_loss(event: &Event<'_>) -> Option<Parsed<'static>> {
    let count = event.body.strip_prefix(b"lost ").filter(|_| event.name == b"PERF_RECORD_LOST")?;
    Some(Parsed::Loss { cpu: event.cpu, count: decimal(count) })
}

/// `9.012325`, a bare count, or the latency form's `12us` with its mark for a long delay.
fn time(word: &[u8]) -> Option<Time> {
    let unmarked = match word {
        [rest @ .., b'+' | b'!' | b'#' | b'*' | b'@' | b'$'] => rest,
        _ => word,
    };
    if let Some(microseconds) = unmarked.strip_suffix(b"us") {
        return decimal(microseconds)?.checked_mul(1000).map(Time::Nanoseconds);
    }
    let Some((seconds, fraction)) = split_last(word, b'.') else {
        return decimal(word).map(Time::Counter);
    };
    let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let whole = decimal(seconds)?.checked_mul(1_000_000_000)?;
    whole.checked_add(decimal(fraction)? * scale).map(Time::Nanoseconds)
}

/// What comes before the time.
struct Columns<'a> {
    thread_column: &'a [u8],
    cpu: u32,
    flags: &'a [u8],
}

/// The header ends in `[001]`, `[001] d.h1.`, or the latency form's `1d.h1.`.
fn split_columns(header: &[u8]) -> Option<Columns<'_>> {
    let (front, last) = last_word(header);
    if let Some(cpu) = bracketed_cpu(last) {
        return Some(Columns { thread_column: front, cpu, flags: b"" });
    }
    let (further, before) = last_word(front);
    if let Some(cpu) = bracketed_cpu(before) {
        return Some(Columns { thread_column: further, cpu, flags: last });
    }
    let (digits, flags) = last.split_at(leading_digits(last));
    let is_latency_form = FLAG_COLUMNS.contains(&flags.len()) && !front.trim_ascii().is_empty();
    is_latency_form.then_some(Columns { thread_column: front, cpu: cpu_number(digits)?, flags })
}

/// The CPU that a line which is no event seems to be about.
pub(super) fn cpu_named_in(line: &[u8]) -> Option<u32> {
    line.split(|&byte| byte == b' ').find_map(bracketed_cpu)
}

fn bracketed_cpu(word: &[u8]) -> Option<u32> {
    cpu_number(word.strip_prefix(b"[")?.strip_suffix(b"]")?)
}

fn cpu_number(digits: &[u8]) -> Option<u32> {
    decimal(digits).filter(|&cpu| cpu < CPU_LIMIT).map(|cpu| cpu as u32)
}

/// `name-tid`, `name-tid (pid)`, or perf's `name tid` and `name pid/tid`.
fn thread(column: &[u8]) -> Option<Thread<'_>> {
    let Some(unclosed) = column.strip_suffix(b")") else { return name_and_ids(column) };
    let (front, pid) = split_last(unclosed, b'(')?;
    // A pid that the kernel has forgotten is a row of dashes.
    Some(Thread { pid: id(pid.trim_ascii()), ..name_and_ids(front.trim_ascii())? })
}

fn name_and_ids(column: &[u8]) -> Option<Thread<'_>> {
    let (name, word) = last_word(column);
    let name = name.trim_ascii();
    if let Some(tid) = id(word) {
        return Some(Thread { name, tid, pid: None });
    }
    if let Some((pid, tid)) = split_last(word, b'/')
        && let (Some(pid), Some(tid)) = (id(pid), id(tid))
    {
        return Some(Thread { name, tid, pid: Some(pid) });
    }
    let (name, tid) = split_last(column, b'-')?;
    Some(Thread { name: name.trim_ascii(), tid: id(tid)?, pid: None })
}

/// perf gives -1 for a thread that has nearly exited.
fn id(word: &[u8]) -> Option<u32> {
    if word == b"-1" { Some(u32::MAX) } else { decimal(word)?.try_into().ok() }
}

/// What follows the time.
struct What<'a> {
    system: &'a [u8],
    name: &'a [u8],
    body: &'a [u8],
}

fn what(rest: &[u8]) -> What<'_> {
    // perf may put a sample's period first, and trace-cmd the time since the event before.
    let rest = match first_word(rest) {
        (word, after) if decimal(word).is_some() || word.starts_with(b"(+") => after,
        _ => rest,
    };
    let (word, body) = first_word(rest);
    let name_length = word.iter().take_while(|&&byte| is_in_name(byte)).count();
    match &word[..name_length] {
        [name @ .., b':'] if name_length == word.len() && !name.is_empty() => {
            let (system, name) = split_last(name, b':').unwrap_or((b"", name));
            What { system, name, body }
        }
        _ if rest.starts_with(b"<stack trace>") => {
            What { system: b"ftrace", name: KERNEL_STACK, body: rest }
        }
        // `#41 context irq timer_latency 932 ns`
        _ if word.starts_with(b"#") && body.starts_with(b"context ") => {
            What { system: b"ftrace", name: b"timerlat", body: rest }
        }
        _ if name_length == rest.len() => What { system: b"", name: b"", body: rest },
        _ if body.starts_with(b"<-") => What { system: b"ftrace", name: b"function", body: rest },
        [] => What { system: b"ftrace", name: b"text", body: rest },
        // System calls are written `sys_read(fd: 3)` and `sys_read -> 0x1`.
        name => What { system: b"", name, body: rest[name_length..].trim_ascii_start() },
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte)
}

fn leading_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// The first word, and what follows the spaces after it.
fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(memchr::memchr(b' ', text).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// What comes before the last word, and that word.
pub(super) fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    split_last(text, b' ').unwrap_or((b"", text))
}

fn split_last(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    text.iter().rposition(|&byte| byte == separator).map(|at| (&text[..at], &text[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event<'a>(parser: &mut Parser, line: &'a str) -> Event<'a> {
        match parser.parse(line.as_bytes()) {
            Parsed::Event(event) => event,
            other => panic!("{line}: {other:?}"),
        }
    }

    #[test]
    fn every_form_of_header_gives_the_same_event() {
        let lines = [
            ("   a-1: b 2-110  [001] d..1.   9.000012: kvm_fpu: load", None),
            ("a-1: b 2-110 [001] 9.000012: (+4781)  kvm_fpu: load", None),
            ("a-1: b 2-110 [001] 9.000012000: kvm_fpu:        load", None),
            ("a-1: b 2-110     (    107) [001] ....  9.000012: kvm_fpu: load", Some(107)),
            ("a-1: b 2-110     (-------) [001] ....  9.000012: kvm_fpu: load", None),
            ("a-1: b 2-110       1d.h1.     9.000012: kvm_fpu: load", None),
            ("a-1: b 2-110       1d.h1. 9000012us+: kvm_fpu: load", None),
            ("a-1: b 2-110       1d...1.. 9000012us : kvm_fpu: load", None),
            ("  a-1: b 2   110 [001]  9.000012:   kvm:kvm_fpu: load", None),
            ("  a-1: b 2 107/110 [001]  9.000012:  1  kvm:kvm_fpu: load", Some(107)),
        ];
        for (line, pid) in lines {
            let event = event(&mut Parser::new(), line);
            let expected = Event {
                thread: Some(Thread { name: b"a-1: b 2", tid: 110, pid }),
                cpu: 1,
                flags: event.flags,
                time: Time::Nanoseconds(9_000_012_000),
                system: event.system,
                name: b"kvm_fpu",
                body: b"load",
            };
            assert_eq!(event, expected, "{line}");
        }
    }

    #[test]
    fn a_counter_may_touch_the_column_before_it() {
        let mut parser = Parser::new();
        // Four flags, then five. After that, a digit in the fifth column is known for a flag.
        for column in ["[002]", "[002] d..1", "2d...", "[002] d..1.", "[002] d..12", "2d...1"] {
            let line = format!("a-1 {column}400000000001000: b: c");
            let event = event(&mut parser, &line);
            assert_eq!((event.cpu, event.time), (2, Time::Counter(400_000_000_001_000)), "{line}");
        }
    }

    #[test]
    fn every_form_of_loss_is_known() {
        let lines = [
            ("CPU:3 [LOST 1440 EVENTS]", Some(1440)),
            ("inst: CPU:3 [1440 EVENTS DROPPED]", Some(1440)),
            ("CPU:3 [EVENTS DROPPED]", None),
            ("##### CPU 3 buffer started ####", None),
            ("  perf  7 [003]  1.5: PERF_RECORD_LOST lost 9", Some(9)),
        ];
        for (line, count) in lines {
            let parsed = Parser::new().parse(line.as_bytes());
            assert_eq!(parsed, Parsed::Loss { cpu: 3, count }, "{line}");
        }
    }
}
