//! Linux's tracing, and through it KVM: trace-cmd's `trace.dat`, the text of ftrace, `trace-cmd
//! report` and `perf script`, and the kernel's raw pages as `record --kvm` stores them.
//!
//! All of them yield a [`hvtrace_model::Source`] whose events have the kernel's names and field
//! names. One interpreter finds what it needs by those names, so nothing here knows a kernel version.

mod dat;
mod format;
mod page;
mod source;
mod text;

pub use crate::linux::{DIALECT, Isa, vcpu_in_name};
pub use dat::TRACE_DAT;
pub(crate) use dat::source_of_tracing_data;
pub use page::{ENCODING, PageLayout};
pub use source::{BufferStats, Formats, clock_named};
pub(crate) use source::{empty_source, set_isa};
pub use text::TEXT;

/// More than Linux can have.
pub(crate) const CPU_LIMIT: u64 = 1 << 14;
