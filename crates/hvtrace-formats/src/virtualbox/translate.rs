//! Any trace's device operations as the events of the DBGF tracer.

use std::io::{self, Write};

use foldhash::{HashMap, HashSet};
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{
    Access, Bus, DeviceAction, DeviceActivity, DeviceId, DeviceReader, Devices, Entry, Level, Mark,
    NoRate, Operation, Origin, Region, Ticks, Trace,
};

use super::dbgf::{ABSOLUTE_MMIO, ABSOLUTE_PORTS, DECLARED_FIRST, EVENTS, Known, NONE};
use super::encode::{Datum, Encoder};
use super::{CLOSES, Grouping, OPENS, OUR_DESCRIPTION};

pub(super) fn write(
    trace: &Trace,
    out: &mut dyn Write,
    mut accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
) -> io::Result<()> {
    let hz = trace.clock.hz.filter(|&hz| hz > 0).ok_or_else(|| io::Error::other(NoRate))?;
    let time = nanoseconds(trace.first_time().unwrap_or(0), hz);
    // A reader trusts the times of a log that says it is ours.
    let is_late =
        trace.sources().iter().any(|it| it.properties.contains_key(DeviceActivity::LATE_TIMES));
    let merged = if is_late { "merged by " } else { "" };
    let mut log = Encoder::new(
        out,
        &format!("{merged}{OUR_DESCRIPTION} {}", env!("CARGO_PKG_VERSION")),
        time,
    )?;
    EVENTS[..DECLARED_FIRST].iter().try_for_each(|&(known, ..)| log.number_of(known).map(drop))?;
    let (registered, regions) = Default::default();
    let mut writer = Translator {
        log,
        hz,
        time,
        ring_id: 0,
        device: DeviceId(0),
        registered,
        regions,
        left_out: 0,
    };

    let (mut reader, mut entries) = (DeviceReader::new(trace, true), trace.entries());
    while let Some((origin, entry)) = entries.next() {
        let selected = accepts(origin, &entry);
        let is_part = reader.take(origin, &entry, selected);
        writer.drain(&mut reader)?;
        match entry {
            Entry::Event(_) => writer.left_out += u64::from(selected && !is_part),
            Entry::Mark(time, Mark::Lost(count) | Mark::LostBefore(count)) if selected => {
                writer.advance(time);
                writer.log.loss(writer.time, count)?;
            }
            Entry::Mark(..) => {}
        }
    }
    reader.finish();
    writer.drain(&mut reader)?;
    if let count @ 1.. = writer.left_out {
        trace.diagnostics.note("left_out", || {
            format!("events that VirtualBox's tracer has no form for are left out: {count} in all")
        });
    }
    writer.log.finish()
}

fn nanoseconds(ticks: Ticks, hz: u64) -> u64 {
    (u128::from(ticks) * 1_000_000_000 / u128::from(hz)).try_into().unwrap_or(u64::MAX)
}

/// What the log has said of a region.
#[derive(Clone, Copy)]
struct Told {
    handle: u64,
    base: Option<u64>,
}

struct Translator<'a> {
    log: Encoder<'a>,
    hz: u64,
    time: u64,
    ring_id: u64,
    /// The device of the events being written.
    device: DeviceId,
    registered: HashSet<DeviceId>,
    /// The region `None` takes a device's accesses that lie in no other.
    regions: HashMap<(DeviceId, Bus, Option<u64>), Told>,
    left_out: u64,
}

impl Translator<'_> {
    /// A long transfer is written when it is whole, after events that came later than its start.
    fn advance(&mut self, time: Ticks) {
        self.time = self.time.max(nanoseconds(time, self.hz));
    }

    fn drain(&mut self, reader: &mut DeviceReader<'_>) -> io::Result<()> {
        while let Some(operation) = reader.pop() {
            if operation.selected {
                self.advance(operation.time);
                self.device = operation.device;
                self.operation(reader.devices(), &operation)?;
            }
        }
        Ok(())
    }

    fn put(&mut self, known: Known, numbers: &[u64], raw: Option<&[u8]>) -> io::Result<()> {
        self.ring_id += u64::from(known.has_ring_id());
        let (group, parent) = (self.ring_id, self.device.0 as u64);
        let grouping = match known {
            Known::Register => Grouping { group: parent, parent: 0, flags: OPENS },
            Known::Deregister => Grouping { group: parent, parent: 0, flags: CLOSES },
            Known::String { .. } | Known::Dma { .. } => Grouping { group, parent, flags: OPENS },
            Known::Data => Grouping { group, parent, flags: CLOSES },
            _ => Grouping { group, parent, flags: 0 },
        };
        let data: Vec<_> =
            numbers.iter().copied().map(Datum::Number).chain(raw.map(Datum::Raw)).collect();
        let number = self.log.number_of(known)?;
        self.log.event(number, self.time, grouping, &data)
    }

    fn operation(&mut self, devices: &Devices, operation: &Operation) -> io::Result<()> {
        let is_new = self.registered.insert(self.device);
        if is_new {
            self.put(Known::Register, &[], None)?;
        }
        if is_new || matches!(operation.action, DeviceAction::Named(Some(_))) {
            self.put(Known::DeviceName, &[], Some(devices.name(self.device).as_bytes()))?;
        }
        let (known, items) = match operation.action {
            DeviceAction::Named(_) | DeviceAction::Prelude => return Ok(()),
            DeviceAction::Ended => return self.put(Known::Deregister, &[], None),
            DeviceAction::Region { region, .. }
            | DeviceAction::Mapped { region, .. }
            | DeviceAction::Unmapped { region, .. } => {
                for bus in [Bus::Port, Bus::Mmio] {
                    if let Some(now) = devices.region(self.device, bus, region) {
                        self.tell(bus, Some(region), now)?;
                    }
                }
                return Ok(());
            }
            DeviceAction::Access(access) if let Some((known, items)) = form(&access) => {
                let place = self.place(devices, operation, access.bus)?;
                (known, place.into_iter().chain(items).collect())
            }
            DeviceAction::Irq { line, level } => {
                let level = match level {
                    Level::Low => 0,
                    Level::High => 1,
                    Level::Pulse => 3,
                };
                (Known::Irq, vec![line.into(), level])
            }
            DeviceAction::Msi { address, value } => (Known::Msi, vec![address, value.into()]),
            DeviceAction::Dma { address, length, write } => {
                (Known::Dma { write }, vec![address, length])
            }
            DeviceAction::Access(_) | DeviceAction::Switched(_) => {
                self.left_out += 1;
                return Ok(());
            }
        };
        if operation.vcpu.is_some() || operation.ticks.is_some() {
            let took = nanoseconds(operation.ticks.unwrap_or(0), self.hz);
            self.put(Known::Context, &[operation.vcpu.map_or(NONE, u64::from), took], None)?;
        }
        self.put(known, &items, None)?;
        if let Known::String { .. } | Known::Dma { .. } = known {
            self.put(
                Known::Data,
                &[],
                Some(operation.transfer.as_ref().map_or(&[], |it| &it.data)),
            )?;
        }
        Ok(())
    }

    /// The handle and offset of an access.
    fn place(
        &mut self,
        devices: &Devices,
        operation: &Operation,
        bus: Bus,
    ) -> io::Result<[u64; 2]> {
        let address = operation.place.address;
        if let Some((region, offset)) = operation.place.within {
            let now = devices.region(self.device, bus, region).cloned().unwrap_or_default();
            // The region may have moved while a transfer was open.
            if address.is_none() || now.base.map(|base| base.wrapping_add(offset)) == address {
                return Ok([self.tell(bus, Some(region), &now)?, offset]);
            }
        }
        Ok([self.tell(bus, None, &Region::default())?, address.unwrap_or(0)])
    }

    /// Brings the log up to date on a region, and returns its handle.
    fn tell(&mut self, bus: Bus, region: Option<u64>, now: &Region) -> io::Result<u64> {
        let key = (self.device, bus, region);
        let before = self.regions.get(&key).copied();
        let handle = before.map_or(self.regions.len() as u64, |told| told.handle);
        self.regions.insert(key, Told { handle, base: now.base });
        if before.is_none() {
            let (absolute, longest) =
                if bus == Bus::Port { (ABSOLUTE_PORTS, 0xffff) } else { (ABSOLUTE_MMIO, u64::MAX) };
            let (length, flags) =
                (now.length.unwrap_or(0).min(longest), if region.is_none() { absolute } else { 0 });
            let bar = now.bar.map_or(NONE, |bar| u64::from(bar) << 16);
            self.put(Known::Create(bus), &[handle, length, flags, bar], None)?;
            if let Some(name) = &now.name {
                self.put(Known::RegionName(bus), &[handle], Some(name.as_bytes()))?;
            }
        }
        match now.base {
            base if base == before.and_then(|told| told.base) => {}
            Some(base) => self.put(Known::Map(bus), &[handle, base], None)?,
            None => self.put(Known::Unmap(bus), &[handle], None)?,
        }
        Ok(handle)
    }
}

/// The event for an access, and its items after the handle and the offset.
fn form(
    &Access { bus, write, size, value, count, requested, .. }: &Access,
) -> Option<(Known, Vec<u64>)> {
    let (size, value) = (size?.into(), value.unwrap_or(0));
    let is_narrow = u32::try_from(value).is_ok();
    Some(match (bus, count.map(u64::from), requested.map(u64::from)) {
        (Bus::Mmio, None, None) => (Known::Access { bus, write }, vec![size, value]),
        (Bus::Port, None, None) if is_narrow => (Known::Access { bus, write }, vec![size, value]),
        (Bus::Mmio, Some(count), None) if write && is_narrow => {
            (Known::Fill, vec![size, count, value])
        }
        (Bus::Port, Some(count), Some(requested)) => {
            (Known::String { write }, vec![size, requested, count])
        }
        _ => return None,
    })
}
