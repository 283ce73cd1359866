//! Xen's trace records: in xentrace's files, in the fixed form of its man page, and as chunks of a
//! `.hvt` file. `docs/reference/xen.md` describes them.

mod declarations;
mod decode;
mod events;
mod evidence;
mod file;
mod fixed;
mod id;
mod interpret;
mod record;
mod scheduler;
mod siblings;
mod source;
mod windows;
mod write;

use hvtrace_model::Trace;

pub use source::{Facts, IDLE_DOMAIN, Vendor, source};
pub use write::{write, write_fixed};

use crate::{Dialect, Encoding, Format, Input};

/// What xentrace writes.
pub const FORMAT: Format = Format {
    name: "xentrace",
    description: "Xen trace buffers, as xentrace writes them",
    probe: file::probe,
    open: file::open,
};

/// What xentrace's man page says that it writes.
pub const FIXED_FORMAT: Format = Format {
    name: "xentrace-fixed",
    description: "the fixed records of xentrace's man page",
    probe: fixed::probe,
    open: fixed::open,
};

/// The meaning of the events of a [`source`].
pub const DIALECT: Dialect =
    Dialect { name: "xen", interpreters: |source, _| interpret::interpreters(source) };

/// Whole records of one CPU, as they lie in Xen's buffer: padding too, but no window record.
pub const ENCODING: Encoding =
    Encoding { name: "xen", decoder: |_, _| Box::new(decode::Decoder::default()) };

/// A trace with Xen as its source, and that source's index.
fn new_trace(input: &Input, format: &str, variant: &source::Variant) -> (Trace, usize) {
    let mut trace = input.new_trace(format);
    let mut source = variant.source();
    let interpreters = interpret::interpreters(&mut source);
    let index = trace.add_source(source, interpreters);
    (trace, index)
}
