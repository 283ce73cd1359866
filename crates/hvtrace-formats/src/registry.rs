//! Every format, dialect and chunk encoding, a line each.

use crate::{BadOption, Confidence, Dialect, Encoding, Format, Input};

/// The formats that can be read.
#[rustfmt::skip]
pub static FORMATS: &[Format] = &[
    crate::hvt::FORMAT,
    crate::boot_log::FORMAT,
    crate::eventlib::BUFFER,
    crate::eventlib::RECORDS,
    crate::ftrace::TRACE_DAT,
    crate::ftrace::TEXT,
    crate::perf::FORMAT,
    crate::pool::FORMAT,
    crate::qnx::FORMAT,
    crate::virtualbox::FORMAT,
    crate::xen::FORMAT,
    crate::xen::FIXED_FORMAT,
    crate::eventlib::TEXT,
    crate::qemu::FORMAT,
];

/// The dialects that have code of their own. [`hvtrace_model::DECLARED`] needs none.
#[rustfmt::skip]
pub static DIALECTS: &[Dialect] = &[
    crate::eventlib::DIALECT,
    crate::linux::DIALECT,
    crate::qnx::DIALECT,
    crate::virtualbox::DIALECT,
    crate::xen::DIALECT,
];

/// The encodings of the chunks in a `.hvt` file.
#[rustfmt::skip]
pub static ENCODINGS: &[Encoding] = &[
    crate::hvt::PACKED,
    crate::ftrace::ENCODING,
    crate::pool::ENCODING,
    crate::xen::ENCODING,
];

/// The names of [`FORMATS`].
pub(crate) fn format_names() -> Vec<&'static str> {
    FORMATS.iter().map(|format| format.name).collect()
}

pub(crate) fn format_named(name: &str) -> Result<&'static Format, BadOption> {
    let found = FORMATS.iter().find(|format| format.name == name);
    found.ok_or_else(|| BadOption::Format { name: name.into(), known: format_names() })
}

/// The format that is surest that `input` is its own, and how sure it is.
pub(crate) fn recognise(input: &Input) -> Option<(&'static Format, Confidence)> {
    let mut best = None;
    let mut best_confidence = Confidence::No;
    for format in FORMATS {
        let confidence = (format.probe)(input);
        if confidence > best_confidence {
            best = Some(format);
            best_confidence = confidence;
        }
        if confidence == Confidence::Certain {
            break;
        }
    }
    best.map(|format| (format, best_confidence))
}
