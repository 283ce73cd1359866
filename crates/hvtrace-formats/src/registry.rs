//! Every format, dialect and chunk encoding, a line each.

use crate::{Dialect, Encoding, Format};

/// The formats that can be read.
#[rustfmt::skip]
pub static FORMATS: &[Format] = &[
    crate::hvt::FORMAT,
    crate::boot_log::FORMAT,
    crate::eventlib::BUFFER,
    crate::eventlib::RECORDS,
    crate::ftrace::TRACE_DAT,
    crate::ftrace::TEXT,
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
