//! What `hvtrace devices` shows. Field names are JSON keys; times are ticks.

use std::cmp::Reverse;

use hvtrace_model::{Bus, DeviceActivity, Devices, Ticks, Trace};
use serde::Serialize;

use super::Options;
use super::usage::{RegisterUsage, Signal, Usage};
use crate::Distribution;

/// Every device that did something.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// The clock's rate.
    pub hz: Option<u64>,
    /// The trace's first event.
    pub first: Ticks,
    /// The time that the filters select.
    pub duration: Ticks,
    /// Dearest first, or else busiest.
    pub devices: Vec<DeviceRow>,
    /// Places where events were lost.
    pub gaps: u64,
    /// Accesses and interrupts that are in no row of their own, once there were too many rows.
    pub beyond_limit: u64,
}

/// One device.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct DeviceRow {
    pub name: String,
    /// The source that logged it.
    pub source: String,
    pub reads: u64,
    pub writes: u64,
    /// Of the accesses that were timed.
    pub handling: Distribution,
    pub widths: Vec<WidthRow>,
    /// Most accessed first.
    pub registers: Vec<RegisterRow>,
    /// Most accesses first.
    pub polling: Vec<PollingRow>,
    pub interrupts: Vec<InterruptRow>,
    /// Guest memory that the device read.
    pub dma_read: Volume,
    pub dma_write: Volume,
    pub string_io: Volume,
    /// Its events were switched off for part of the trace.
    pub was_off: bool,
    /// Its times say when events were saved, so no latency can be told from them.
    pub late_times: bool,
}

/// The accesses of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct WidthRow {
    pub bytes: u32,
    pub count: u64,
}

/// One register. `total` and `max` are its handling time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct RegisterRow {
    pub space: Bus,
    /// Where it was at its last access.
    pub address: Option<u64>,
    /// Its region's name, or else its number.
    pub region: Option<String>,
    pub offset: Option<u64>,
    /// From an SVD file.
    pub name: Option<String>,
    pub reads: u64,
    pub writes: u64,
    /// The sizes of its accesses, in bytes.
    pub widths: Vec<u32>,
    pub total: Ticks,
    pub max: Ticks,
}

/// All loops of one form that waited on one register.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct PollingRow {
    pub register: RegisterRow,
    /// Accesses in each round.
    pub period: usize,
    pub loops: u64,
    pub accesses: u64,
    pub total: Ticks,
    /// Of the loop with the most accesses: their number, its start and duration, and what it read
    /// first and last.
    pub longest_accesses: u64,
    pub longest_start: Ticks,
    pub longest_duration: Ticks,
    pub first_value: u64,
    pub last_value: u64,
}

/// One line, or one MSI.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct InterruptRow {
    pub line: Option<u32>,
    pub msi_address: Option<u64>,
    pub msi_value: Option<u32>,
    /// Rising edges and pulses.
    pub count: u64,
    pub per_second: Option<f64>,
    /// From an interrupt to the start of the device's next access. Of several before one access,
    /// the first counts.
    pub to_next_access: Distribution,
}

/// Transfers in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Volume {
    pub transfers: u64,
    /// Moved, whether or not their data is in the trace.
    pub bytes: u64,
    pub largest: u64,
    /// Transfers of which data is missing that was to be logged.
    pub cut_short: u64,
}

impl Report {
    pub(super) fn new(
        trace: &Trace,
        (first, duration): (Ticks, Ticks),
        usage: &Usage,
        devices: &Devices,
        options: &Options,
    ) -> Self {
        let seconds = trace.clock.seconds(duration).filter(|&seconds| seconds > 0.0);
        let mut rows = Vec::new();
        for (id, device) in devices.ids().zip(&usage.devices) {
            let source = &trace.sources()[devices.source(id)];
            let late_times = source.properties.contains_key(DeviceActivity::LATE_TIMES);
            let raised = device.interrupts.iter().filter(|(_, it)| it.count > 0);
            let interrupts = raised.map(|(&signal, it)| {
                let (line, msi_address, msi_value) = match signal {
                    Signal::Line(line) => (Some(line), None, None),
                    Signal::Msi { address, value } => (None, Some(address), Some(value)),
                };
                let to_next_access = if late_times {
                    Distribution::default()
                } else {
                    it.to_next_access.distribution()
                };
                let per_second = seconds.map(|seconds| it.count as f64 / seconds);
                InterruptRow {
                    line,
                    msi_address,
                    msi_value,
                    count: it.count,
                    per_second,
                    to_next_access,
                }
            });
            rows.push(DeviceRow {
                name: devices.name(id).into(),
                source: source.name.clone(),
                reads: device.reads,
                writes: device.writes,
                handling: device.handling.distribution(),
                widths: device
                    .widths
                    .iter()
                    .map(|(&bytes, &count)| WidthRow { bytes, count })
                    .collect(),
                registers: Vec::new(),
                polling: Vec::new(),
                interrupts: interrupts.collect(),
                dma_read: device.dma_read,
                dma_write: device.dma_write,
                string_io: device.string_io,
                was_off: device.was_off,
                late_times,
            });
        }
        for register in &usage.registers {
            let is_write = register.writes > register.reads;
            rows[register.device.0]
                .registers
                .push(RegisterRow::new(register, is_write, devices, options));
        }
        for (&(register, period), loops) in
            usage.loops.iter().filter(|(key, _)| !usage.registers[key.0].is_fifo)
        {
            let (register, longest) = (&usage.registers[register], loops.longest);
            rows[register.device.0].polling.push(PollingRow {
                register: RegisterRow::new(register, false, devices, options),
                period,
                loops: loops.count,
                accesses: loops.accesses,
                total: loops.total,
                longest_accesses: longest.accesses,
                longest_start: longest.start,
                longest_duration: longest.end.saturating_sub(longest.start),
                first_value: longest.first_value,
                last_value: longest.last_value,
            });
        }
        rows.retain(|row| options.shows(&row.name) && (row.operations() > 0 || row.was_off));
        for row in &mut rows {
            row.registers
                .sort_by_key(|it| (Reverse(it.reads + it.writes), it.space, it.address, it.offset));
            row.polling.sort_by_key(|it| Reverse(it.accesses));
            row.interrupts.sort_by_key(|it| Reverse(it.count));
        }
        rows.sort_by_key(|row| Reverse((row.handling.total, row.operations())));
        Self {
            hz: trace.clock.hz,
            first,
            duration,
            devices: rows,
            gaps: usage.gaps,
            beyond_limit: usage.beyond_limit,
        }
    }
}

impl DeviceRow {
    /// Its interrupts of every kind.
    pub fn interrupt_count(&self) -> u64 {
        self.interrupts.iter().map(|row| row.count).sum()
    }

    fn operations(&self) -> u64 {
        self.reads
            + self.writes
            + self.interrupt_count()
            + self.dma_read.transfers
            + self.dma_write.transfers
    }
}

impl RegisterRow {
    fn new(usage: &RegisterUsage, is_write: bool, devices: &Devices, options: &Options) -> Self {
        let &RegisterUsage { device, bus, place, reads, writes, widths, total, max, .. } = usage;
        let region = |(number, _): (u64, u64)| {
            let name = devices.region(device, bus, number).and_then(|region| region.name.clone());
            name.unwrap_or_else(|| number.to_string())
        };
        let named = options.registers.find(devices.name(device), bus, place, is_write);
        Self {
            space: bus,
            address: place.address,
            region: place.within.map(region),
            offset: place.within.map(|(_, offset)| offset),
            name: named.map(|register| register.name()),
            reads,
            writes,
            widths: (0..u128::BITS).filter(|bytes| widths >> bytes & 1 == 1).collect(),
            total,
            max,
        }
    }
}
