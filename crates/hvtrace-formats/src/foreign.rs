//! Files that are sent in place of a trace. They cannot be read, but the refusal can say what to
//! send instead.

use std::fmt;

use crate::text::without_prefixes;
use crate::{Input, Lines};

/// So many lines are searched for a tool's mark.
const LINES_SEARCHED: u64 = 100;

/// A kind of file that is recognised, but not read. It displays as the advice for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Foreign {
    /// The text of QNX's `traceprinter`.
    Traceprinter,
    /// The text of `xentrace_format`.
    XentraceFormat,
    /// A summary or dump of `xenalyze`.
    Xenalyze,
    /// The text of ftrace's `function_graph` tracer.
    FunctionGraph,
    /// An archive or a compression of this name.
    Packed(&'static str),
}

impl Foreign {
    /// What `input` is, if it is one of these.
    pub(crate) fn of(input: &Input) -> Option<Self> {
        match input.head() {
            [b'7', b'z', 0xbc, 0xaf, ..] => return Some(Self::Packed("7-Zip")),
            [b'R', b'a', b'r', b'!', 0x1a, ..] => return Some(Self::Packed("RAR")),
            [0x04, 0x22, 0x4d, 0x18, ..] => return Some(Self::Packed("LZ4")),
            _ => {}
        }
        let mut lines = Lines::of_head(input);
        while let Some(line) = lines.next().filter(|line| line.number <= LINES_SEARCHED) {
            let text = String::from_utf8_lossy(without_prefixes(line.text));
            if let Some(tool) = Self::printer_of(text.trim()) {
                return Some(tool);
            }
        }
        None
    }

    fn printer_of(line: &str) -> Option<Self> {
        let words: Vec<_> = line.split_whitespace().take(3).collect();
        match words[..] {
            ["TRACEPRINTER", "version", ..] => Some(Self::Traceprinter),
            // `t:0x00001000 CPU:00 THREAD`
            [time, cpu, ..] if time.starts_with("t:") && cpu.starts_with("CPU:") => {
                Some(Self::Traceprinter)
            }
            // `CPU1  5000000001000 (+    8000)  VMENTRY`
            [cpu, time, step] if is_cpu(cpu) && is_number(time) && step.starts_with("(+") => {
                Some(Self::XentraceFormat)
            }
            ["Total", "time:", _] if line.contains("using cpu speed") => Some(Self::Xenalyze),
            // `0.000012345 -x-- d0v1 runstate_change`, after `]` if it is an HVM record.
            _ if line.contains(" runstate_change d") || line.contains(" vmexit exit_reason ") => {
                Some(Self::Xenalyze)
            }
            ["#", "tracer:", "function_graph"] => Some(Self::FunctionGraph),
            _ => None,
        }
    }
}

fn is_cpu(word: &str) -> bool {
    word.strip_prefix("CPU").is_some_and(is_number)
}

fn is_number(word: &str) -> bool {
    word.parse::<u64>().is_ok()
}

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tool, original) = match self {
            Self::Traceprinter => ("traceprinter", "the binary .kev file that tracelogger wrote"),
            Self::XentraceFormat => ("xentrace_format", "the binary file that xentrace wrote"),
            Self::Xenalyze => ("xenalyze", "the binary file that xentrace wrote"),
            Self::FunctionGraph => {
                ("the function_graph tracer", "a trace.dat, or a text of the nop tracer")
            }
            Self::Packed(method) => {
                return write!(f, "it is packed with {method}, which is not read; unpack it first");
            }
        };
        write!(f, "it is text that {tool} printed, which is not read; get {original}")
    }
}
