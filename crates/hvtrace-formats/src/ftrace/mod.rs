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
pub use page::{ENCODING, PageLayout};
pub use source::{BufferStats, Formats, clock_named};
pub use text::TEXT;

/// More than Linux can have.
const CPU_LIMIT: u64 = 1 << 14;
