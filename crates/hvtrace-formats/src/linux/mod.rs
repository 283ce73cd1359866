//! What Linux's events mean, once for tracefs, `trace.dat`, text and `perf.data`.
//!
//! Each of those gives a [`Source`] whose events have the kernel's names and field names, and the
//! logging thread at offset 4. Meanings find their fields by name, so none knows a kernel version.
//!
//! To teach hvtrace an event, add a line to [`EVENTS`], and a function to a file in `meanings/`.
//! That function looks up the event's fields, and returns a rule that turns each record into
//! activities.

pub(crate) mod codes;
mod completion;
pub(crate) mod coverage;
mod cpu;
pub(crate) mod declarations;
mod events;
mod host;
mod interpreter;
mod meanings;
mod names;
mod recent;
mod record;
mod rule;
mod tsc_offsets;
mod vmm;

use hvtrace_model::{Diagnostics, Interpreters, Source};

use crate::Dialect;
pub use codes::Isa;
pub use events::{EVENTS, KnownEvent, Preset, known_event};
pub use host::{Cgroup, CgroupReading, Host, Names, TscReading, Vcpu};
pub use interpreter::has_meaning;
pub use tsc_offsets::TscOffsetChange;
pub use vmm::{owner_in_name, vcpu_in_name, vm_name};

/// The dialect of every source that Linux's tracing wrote.
pub const DIALECT: Dialect = Dialect { name: "ftrace", interpreters };

/// The key in [`Source::properties`] for the kernel's own count of lost events. It can exceed what
/// the pages show.
pub(crate) const LOST_BY_KERNEL_COUNT: &str = "lost_by_kernel_count";

fn interpreters(source: &mut Source, diagnostics: &Diagnostics) -> Interpreters {
    let lost = source.properties.get(LOST_BY_KERNEL_COUNT);
    if let Some(lost) = lost.and_then(|count| count.parse::<u64>().ok()) {
        diagnostics.note("kernel_overrun", || {
            format!("by its own count the kernel lost {lost} events; record with a larger buffer")
        });
    }
    completion::complete(source);
    let declares_meanings = source.schema.iter().any(|event| !event.meanings.is_empty());
    let declared = declares_meanings.then(|| source.compile_usable_meanings().0);
    interpreter::interpreters(source, declared)
}
