//! Splits a line into who, where, when and what. Names may hold anything, so it is parsed backwards
//! from the colon that follows the time.

use super::pattern::decimal;
use crate::ftrace::CPU_LIMIT;

/// No header is longer, even with an instance's name before it.
const HEADER_LIMIT: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Line<'a> {
    Event(Event<'a>),
    /// Events are missing before this CPU's next one.
    Loss {
        cpu: u32,
        count: Option<u64>,
    },
    /// A comment, a heading or the continuation of an event.
    Other,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Event<'a> {
    pub comm: &'a [u8],
    pub tid: u32,
    pub pid: Option<u32>,
    pub cpu: u32,
    pub time: u64,
    /// The time is in nanoseconds, not in the ticks of a counter.
    pub timed: bool,
    pub system: &'a [u8],
    pub name: &'a [u8],
    pub body: &'a [u8],
}

pub(super) fn parse(line: &[u8]) -> Line<'_> {
    let head = &line[..line.len().min(HEADER_LIMIT)];
    let mut colons = memchr::memchr_iter(b':', head)
        .filter(|&at| line.get(at + 1).is_none_or(|&next| next == b' '));
    if !line.starts_with(b"#")
        && let Some(event) = colons.find_map(|at| event(&line[..at], &line[at + 1..]))
    {
        return perf_loss(&event).unwrap_or(Line::Event(event));
    }
    let text = line.trim_ascii();
    let headings: [&[u8]; 5] = [b"#", b"cpus=", b"version = ", b"CPU ", b"Warning:"];
    let skipped =
        text.is_empty() || line[0] == b'\t' || headings.iter().any(|start| line.starts_with(start));
    loss(text).unwrap_or(if skipped || text.starts_with(b"=>") {
        Line::Other
    } else {
        Line::Unknown
    })
}

/// `CPU:0 [LOST 9 EVENTS]`, `CPU:0 [9 EVENTS DROPPED]`, or `##### CPU 0 buffer started ####`.
fn loss(line: &[u8]) -> Option<Line<'static>> {
    let line = std::str::from_utf8(line).ok()?;
    let (cpu, words) = match line.strip_prefix("##### CPU ") {
        Some(rest) => (rest.strip_suffix(" buffer started ####")?, ""),
        None => line
            .split_once("CPU:")?
            .1
            .split_once(" [")
            .filter(|(_, words)| words.contains("EVENTS"))?,
    };
    let cpu = cpu.parse().ok().filter(|&cpu| u64::from(cpu) < CPU_LIMIT)?;
    Some(Line::Loss { cpu, count: words.split(' ').find_map(|word| word.parse().ok()) })
}

/// What `perf script --show-lost-events` adds.
fn perf_loss(event: &Event<'_>) -> Option<Line<'static>> {
    let count = event.body.strip_prefix(b"lost ").filter(|_| event.name == b"PERF_RECORD_LOST")?;
    Some(Line::Loss { cpu: event.cpu, count: decimal(count) })
}

fn event<'a>(header: &'a [u8], rest: &'a [u8]) -> Option<Event<'a>> {
    let (header, stamp) = last_word(header);
    let (time, timed) = time(stamp)?;
    let (header, cpu) = cpu(header)?;
    let (header, tgid) = match header.trim_ascii_end().strip_suffix(b")") {
        Some(open) => {
            split_last(open, b'(').map(|(front, tgid)| (front, decimal(tgid.trim_ascii())))?
        }
        None => (header, None),
    };
    let (comm, tid, pid) = thread(header.trim_ascii())?;
    let (system, name, body) = what(rest.trim_ascii());
    let pid = pid.or(tgid).and_then(|pid| pid.try_into().ok());
    Some(Event { comm: comm.trim_ascii(), tid, pid, cpu, time, timed, system, name, body })
}

/// `9.012325`, a bare count, or the latency form's `12us` with its mark for a long delay.
fn time(word: &[u8]) -> Option<(u64, bool)> {
    let marked = word.split_last().filter(|(mark, _)| b"+!#*@$".contains(mark));
    if let Some(microseconds) = marked.map_or(word, |(_, rest)| rest).strip_suffix(b"us") {
        return Some((decimal(microseconds)?.checked_mul(1000)?, true));
    }
    let Some((seconds, fraction)) = split_last(word, b'.') else {
        return Some((decimal(word)?, false));
    };
    let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let whole = decimal(seconds)?.checked_mul(1_000_000_000)?;
    Some((whole.checked_add(decimal(fraction)? * scale)?, true))
}

/// `[001]`, `[001] d.h1.`, or the latency form's `1d.h1.`.
fn cpu(header: &[u8]) -> Option<(&[u8], u32)> {
    fn bracketed(word: &[u8]) -> Option<u64> {
        decimal(word.strip_prefix(b"[")?.strip_suffix(b"]")?)
    }
    let (front, last) = last_word(header);
    let (further, before) = last_word(front);
    let (header, cpu) = match (bracketed(last), bracketed(before)) {
        (Some(cpu), _) => (front, cpu),
        (None, Some(cpu)) => (further, cpu),
        (None, None) => {
            let digits = last.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (front, decimal(&last[..digits]).filter(|_| (3..=6).contains(&(last.len() - digits)))?)
        }
    };
    (cpu < CPU_LIMIT).then_some((header, cpu as u32))
}

/// `name-tid`, or perf's `name tid` and `name pid/tid`.
fn thread(header: &[u8]) -> Option<(&[u8], u32, Option<u64>)> {
    let id =
        |word: &[u8]| if word == b"-1" { Some(u32::MAX) } else { decimal(word)?.try_into().ok() };
    let (comm, word) = last_word(header);
    let pair =
        split_last(word, b'/').and_then(|(pid, tid)| Some((comm, id(tid)?, Some(id(pid)?.into()))));
    let dashed = || split_last(header, b'-').and_then(|(comm, tid)| Some((comm, id(tid)?, None)));
    id(word).map(|tid| (comm, tid, None)).or(pair).or_else(dashed)
}

/// The system, if it is given, the event's name and its body.
fn what(rest: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let first_word = |text: &[u8]| text.iter().position(|&byte| byte == b' ').unwrap_or(text.len());
    // perf may put a sample's period first, and trace-cmd the time since the event before.
    let (period, after) = rest.split_at(first_word(rest));
    let is_extra = decimal(period).is_some() || period.starts_with(b"(+");
    let rest = if is_extra { after.trim_ascii_start() } else { rest };
    let (word, body) = rest.split_at(first_word(rest));
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(byte);
    match word.strip_suffix(b":").filter(|name| !name.is_empty() && name.iter().all(is_name)) {
        Some(name) => {
            let (system, name) = split_last(name, b':').unwrap_or((b"", name));
            (system, name, body.trim_ascii_start())
        }
        None if body.starts_with(b" <-") => (b"ftrace", b"function", rest),
        // System calls are written `sys_read(fd: 3)` and `sys_read -> 0x1`.
        None => match rest.split_at(rest.iter().take_while(|byte| is_name(byte)).count()) {
            (b"", _) => (b"ftrace", b"text", rest),
            (name, body) => (b"", name, body.trim_ascii_start()),
        },
    }
}

fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    split_last(text, b' ').unwrap_or((b"", text))
}

fn split_last(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    text.iter().rposition(|&byte| byte == separator).map(|at| (&text[..at], &text[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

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
            ("a-1: b 2-110       1d.h1. 9000012us : kvm_fpu: load", None),
            ("  a-1: b 2   110 [001]  9.000012:   kvm:kvm_fpu: load", None),
            ("  a-1: b 2 107/110 [001]  9.000012:  1  kvm:kvm_fpu: load", Some(107)),
        ];
        for (line, pid) in lines {
            let Line::Event(event) = parse(line.as_bytes()) else { panic!("{line}") };
            let (comm, name, body) = (&b"a-1: b 2"[..], &b"kvm_fpu"[..], &b"load"[..]);
            let (time, system) = (9_000_012_000, event.system);
            let expected =
                Event { comm, tid: 110, pid, cpu: 1, time, timed: true, system, name, body };
            assert_eq!(event, expected, "{line}");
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
            assert_eq!(parse(line.as_bytes()), Line::Loss { cpu: 3, count }, "{line}");
        }
    }
}
