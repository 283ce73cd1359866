//! What each emulated device costs: its hot registers, the loops that poll it, its interrupts and
//! its DMA.

mod polling;
mod report;
mod svd;
mod usage;

use std::ops::RangeInclusive;

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{
    Access, Bus, DeviceAction, DeviceReader, Devices, Entry, Glob, Mark, Operation, Selector,
    Topic, Trace, listed,
};

pub use report::{DeviceRow, InterruptRow, PollingRow, RegisterRow, Report, Volume, WidthRow};
pub use svd::{Register, RegisterNames, SvdError};

use crate::Selection;
use usage::Usage;

/// Which devices to show, and what their registers are called.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Globs of device names. With none, every device is shown.
    pub devices: Vec<Glob>,
    /// Only the accesses and DMA at these ports and addresses. With none, every operation.
    pub addresses: Vec<RangeInclusive<u64>>,
    /// Names from CMSIS-SVD files.
    pub registers: RegisterNames,
}

impl Options {
    /// Whether a device of this name is to be shown.
    pub fn shows(&self, device: &str) -> bool {
        self.devices.is_empty() || self.devices.iter().any(|glob| glob.matches(device))
    }

    /// Whether an operation touches one of the addresses.
    pub fn covers(&self, operation: &Operation) -> bool {
        let (start, length) = match operation.action {
            _ if self.addresses.is_empty() => return true,
            DeviceAction::Dma { address, length, .. } => (Some(address), length),
            DeviceAction::Access(Access { bus: Bus::Mmio, size, count, .. }) => (
                operation.place.address,
                u64::from(size.unwrap_or(1)) * u64::from(count.unwrap_or(1)),
            ),
            _ => (operation.place.address, 1),
        };
        let overlaps = |start: u64, range: &RangeInclusive<u64>| {
            start <= *range.end()
                && start.saturating_add(length.saturating_sub(1)) >= *range.start()
        };
        start.is_some_and(|start| self.addresses.iter().any(|range| overlaps(start, range)))
    }

    /// Tells the user which devices there are, if none is to be shown.
    pub fn note_unmatched(&self, trace: &Trace, devices: &Devices) {
        let names: Vec<_> = devices.ids().map(|id| devices.name(id)).collect();
        if !self.devices.is_empty() && !names.iter().any(|name| self.shows(name)) {
            trace.diagnostics.note("no_such_device", || {
                if names.is_empty() {
                    return "--device selects nothing: the trace has no device".into();
                }
                format!("--device selects nothing; the trace has {}", listed(&names))
            });
        }
    }
}

/// Reads a whole trace and adds up the operations that `selector` takes.
pub fn analyse(trace: &Trace, selector: &Selector, options: &Options) -> Report {
    let mut selection = Selection::new(trace, selector.clone());
    let (mut reader, mut entries) = (DeviceReader::new(trace, false), trace.entries());
    let mut usage = Usage::default();
    let drain = |reader: &mut DeviceReader<'_>, usage: &mut Usage| {
        while let Some(mut operation) = reader.pop() {
            operation.selected &= options.covers(&operation);
            usage.add(&operation);
        }
    };
    while let Some((origin, entry)) = entries.next() {
        reader.take(origin, &entry, selection.accepts(origin, &entry));
        drain(&mut reader, &mut usage);
        if let Entry::Mark(time, Mark::Losing) = entry
            && trace.sources()[origin.source].topics.contains_key(&Topic::Devices)
        {
            usage.gap(selector.window.contains(time));
        }
    }
    reader.finish();
    drain(&mut reader, &mut usage);
    usage.interrupt_loops(|_| true);
    options.note_unmatched(trace, reader.devices());

    let totals = entries.totals();
    let first = totals.first().unwrap_or(0);
    let until = totals.last().unwrap_or(0).min(selector.window.until.unwrap_or(u64::MAX));
    let duration = until.saturating_sub(first.max(selector.window.from.unwrap_or(0)));
    Report::new(trace, (first, duration), &usage, reader.devices(), options)
}
