//! The sums behind the report.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_model::{Access, Bus, DeviceAction, DeviceId, Level, Operation, RegisterPlace, Ticks};

use super::Volume;
use super::polling::{Loop, Poller, Step};
use crate::Histogram;

/// The most registers, and interrupts, that are told apart. A frame buffer has millions.
const MAX_REGISTERS: usize = 1 << 18;
const MAX_INTERRUPTS: usize = 1 << 14;
const MAX_POLLERS: usize = 1 << 12;
const MAX_WIDTHS: usize = 16;

/// A register stays the same one when its region moves.
type RegisterKey = (DeviceId, Bus, Option<u64>, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Signal {
    Line(u32),
    Msi { address: u64, value: u32 },
}

#[derive(Default)]
pub(super) struct Interrupts {
    pub count: u64,
    pub to_next_access: Histogram,
    is_high: bool,
    is_waiting: bool,
}

#[derive(Default)]
pub(super) struct DeviceUsage {
    pub reads: u64,
    pub writes: u64,
    pub handling: Histogram,
    pub widths: BTreeMap<u32, u64>,
    pub interrupts: BTreeMap<Signal, Interrupts>,
    pub dma_read: Volume,
    pub dma_write: Volume,
    pub string_io: Volume,
    pub was_off: bool,
    /// The first interrupt of each signal since the last access.
    waiting: Vec<(Signal, Ticks)>,
}

pub(super) struct RegisterUsage {
    pub device: DeviceId,
    pub bus: Bus,
    /// As at its latest access.
    pub place: RegisterPlace,
    pub reads: u64,
    pub writes: u64,
    /// Bit N is set if an access was N bytes wide.
    pub widths: u128,
    pub total: Ticks,
    pub max: Ticks,
    pub is_fifo: bool,
}

pub(super) struct Loops {
    pub count: u64,
    pub accesses: u64,
    pub total: Ticks,
    pub longest: Loop,
}

#[derive(Default)]
pub(super) struct Usage {
    pub devices: Vec<DeviceUsage>,
    pub registers: Vec<RegisterUsage>,
    /// By register and period.
    pub loops: BTreeMap<(usize, usize), Loops>,
    pub beyond_limit: u64,
    pub gaps: u64,
    register_of: HashMap<RegisterKey, usize>,
    interrupts: usize,
    /// By track and vCPU.
    pollers: BTreeMap<(usize, Option<u32>), Poller>,
}

impl Usage {
    pub fn add(&mut self, operation: &Operation) {
        let &Operation { device: id, selected, .. } = operation;
        if self.devices.len() <= id.0 {
            self.devices.resize_with(id.0 + 1, DeviceUsage::default);
        }
        let device = &mut self.devices[id.0];
        match operation.action {
            DeviceAction::Access(ref access) => self.access(operation, access),
            DeviceAction::Irq { line, level } => self.signal(operation, Signal::Line(line), level),
            DeviceAction::Msi { address, value } => {
                self.signal(operation, Signal::Msi { address, value }, Level::Pulse);
            }
            DeviceAction::Dma { write: true, .. } if selected => device.dma_write.add(operation),
            DeviceAction::Dma { .. } if selected => device.dma_read.add(operation),
            DeviceAction::Switched(false) => {
                device.was_off = true;
                device.forget();
                self.interrupt_loops(|poller| poller.touches(id));
            }
            _ => {}
        }
    }

    /// Events were lost: nothing that began before can be closed by what comes after.
    pub fn gap(&mut self, is_selected: bool) {
        self.gaps += u64::from(is_selected);
        self.devices.iter_mut().for_each(DeviceUsage::forget);
        self.interrupt_loops(|_| true);
    }

    pub fn interrupt_loops(&mut self, is_hit: impl Fn(&Poller) -> bool) {
        for poller in self.pollers.values_mut().filter(|poller| is_hit(poller)) {
            count_loop(&mut self.loops, poller.stop());
        }
    }

    fn signal(&mut self, operation: &Operation, signal: Signal, level: Level) {
        let device = &mut self.devices[operation.device.0];
        if !device.interrupts.contains_key(&signal) {
            if self.interrupts == MAX_INTERRUPTS {
                return self.beyond_limit += 1;
            }
            self.interrupts += 1;
        }
        let line = device.interrupts.entry(signal).or_default();
        let was_high = std::mem::replace(&mut line.is_high, level == Level::High);
        if level == Level::Low || level == Level::High && was_high {
            return;
        }
        if operation.selected {
            line.count += 1;
            if !std::mem::replace(&mut line.is_waiting, true) {
                device.waiting.push((signal, operation.time));
            }
        }
        // A handler that does the same after each interrupt is not polling.
        self.interrupt_loops(|poller| poller.touches(operation.device));
    }

    fn access(&mut self, operation: &Operation, access: &Access) {
        let start = operation.time.saturating_sub(operation.ticks.unwrap_or(0));
        let DeviceUsage { waiting, interrupts, .. } = &mut self.devices[operation.device.0];
        // An access that began earlier may have caused the interrupt, and is no answer to it.
        for (signal, raised) in waiting.extract_if(.., |&mut (_, raised)| raised <= start) {
            let line = interrupts.entry(signal).or_default();
            line.to_next_access.record(start - raised);
            line.is_waiting = false;
        }
        let register = if operation.selected { self.count(operation, access) } else { None };

        let key = (operation.origin.track, operation.vcpu);
        if self.pollers.len() == MAX_POLLERS && !self.pollers.contains_key(&key) {
            return;
        }
        let poller = self.pollers.entry(key).or_default();
        let ended = match (register, access.value, access.count) {
            (Some(register), Some(value), None) => poller.step(Step {
                device: operation.device,
                register,
                write: access.write,
                is_wide: access.size.is_some_and(|size| size >= 4),
                value,
                start,
                end: operation.time,
            }),
            _ => poller.stop(),
        };
        count_loop(&mut self.loops, ended);
        if let Some(register) = register.filter(|_| poller.is_streaming()) {
            self.registers[register].is_fifo = true;
        }
    }

    /// Returns the place of the access's register in `registers`, if there was room for it.
    fn count(&mut self, operation: &Operation, access: &Access) -> Option<usize> {
        let &Operation { device: id, place, ticks, .. } = operation;
        let device = &mut self.devices[id.0];
        *(if access.write { &mut device.writes } else { &mut device.reads }) += 1;
        ticks.into_iter().for_each(|ticks| device.handling.record(ticks));
        let widths = &mut device.widths;
        if let Some(size) =
            access.size.filter(|size| widths.len() < MAX_WIDTHS || widths.contains_key(size))
        {
            *widths.entry(size).or_default() += 1;
        }
        if access.requested.is_some() {
            device.string_io.add(operation);
        }

        let key = match place.within {
            Some((region, offset)) => (id, access.bus, Some(region), offset),
            None => (id, access.bus, None, place.address?),
        };
        let index = self.register_of.get(&key).copied().unwrap_or(self.registers.len());
        if index == MAX_REGISTERS {
            self.beyond_limit += 1;
            return None;
        } else if index == self.registers.len() {
            self.register_of.insert(key, index);
            let (reads, writes, widths, total, max, is_fifo) = Default::default();
            self.registers.push(RegisterUsage {
                device: id,
                bus: access.bus,
                place,
                reads,
                writes,
                widths,
                total,
                max,
                is_fifo,
            });
        }
        let register = &mut self.registers[index];
        *(if access.write { &mut register.writes } else { &mut register.reads }) += 1;
        register.place.address = place.address.or(register.place.address);
        register.widths |= access.size.and_then(|size| 1u128.checked_shl(size)).unwrap_or(0);
        register.total = register.total.saturating_add(ticks.unwrap_or(0));
        register.max = register.max.max(ticks.unwrap_or(0));
        Some(index)
    }
}

impl DeviceUsage {
    fn forget(&mut self) {
        self.waiting.clear();
        self.interrupts
            .values_mut()
            .for_each(|line| (line.is_high, line.is_waiting) = (false, false));
    }
}

impl Volume {
    fn add(&mut self, operation: &Operation) {
        let length = operation.length().unwrap_or(0);
        self.transfers += 1;
        self.bytes = self.bytes.saturating_add(length);
        self.largest = self.largest.max(length);
        self.cut_short +=
            u64::from(operation.transfer.as_ref().is_some_and(|it| it.is_cut_short()));
    }
}

fn count_loop(all: &mut BTreeMap<(usize, usize), Loops>, ended: Option<Loop>) {
    let Some(ended) = ended else { return };
    let loops = all.entry((ended.register, ended.period));
    let loops = loops.or_insert(Loops { count: 0, accesses: 0, total: 0, longest: ended });
    loops.count += 1;
    loops.accesses += ended.accesses;
    loops.total = loops.total.saturating_add(ended.end.saturating_sub(ended.start));
    if ended.accesses > loops.longest.accesses {
        loops.longest = ended;
    }
}
