//! What the DBGF tracer's events mean, once its mistakes are undone.

use std::sync::Arc;

use foldhash::HashMap;
use hvtrace_model::{
    Access, Activities, Activity, Bus, Code, DeviceAction, DeviceActivity, Diagnostics, Event,
    Field, Interpreter, Interpreters, Level, Piece, Source, Topic,
};

use super::dbgf::{ABSOLUTE_MMIO, ABSOLUTE_PORTS, Known, NONE};
use super::{Grouping, OUR_DESCRIPTION};

pub(super) fn interpreters(source: &mut Source, _: &Diagnostics) -> Interpreters {
    let known = source.schema.iter().filter_map(|event| Some((event.id, Known::of(event)?)));
    let known: HashMap<_, _> = known.collect();
    let description = source.properties.get("description");
    let is_ours = description.is_some_and(|text| text.starts_with(OUR_DESCRIPTION));
    if !known.is_empty() {
        let how = "set VBoxInternal/Devices/NAME/INSTANCE/TracingEnabled to 1";
        source.topics.insert(Topic::Devices, how.into());
        if !is_ours {
            let when = "when VirtualBox saved each event";
            source.properties.insert(DeviceActivity::LATE_TIMES.into(), when.into());
        }
    }
    let (known, big_endian) = (Arc::new(known), source.schema.big_endian);
    let tracer = Tracer { known, big_endian, is_ours, created: None };
    Arc::new(move || Box::new(tracer.clone()))
}

#[derive(Clone)]
struct Tracer {
    known: Arc<HashMap<u32, (Known, Vec<Field>)>>,
    big_endian: bool,
    is_ours: bool,
    /// The last region, which the next event may name.
    created: Option<DeviceAction>,
}

impl Interpreter for Tracer {
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        self.explain(event, out);
    }
}

impl Tracer {
    fn explain(&mut self, event: &Event<'_>, out: &mut Activities) -> Option<()> {
        let (&(known, ref fields), big_endian) = (self.known.get(&event.id)?, self.big_endian);
        let Grouping { group, parent, .. } = Grouping::of(event.payload, big_endian)?;
        let item = |index: usize| fields[index].integer(event.payload, big_endian);
        let small = |index: usize| item(index).map(|n| n.try_into().unwrap_or(u32::MAX));
        let raw = || fields.last()?.bytes(event.payload, big_endian);
        let text = || raw().map(|name| String::from_utf8_lossy(name).into_owned());
        let access = |bus, write| {
            let (region, address, size) = (Some(item(0)?), item(1)?, Some(small(2)?));
            Some(Access {
                bus,
                region,
                address,
                write,
                size,
                value: None,
                count: None,
                requested: None,
            })
        };
        let piece = |piece| (event.time, Activity::Transfer(Box::new(piece)));

        let (mut vcpu, mut ticks, mut length) = (None, None, None);
        let action = match known {
            Known::Register => DeviceAction::Named(None),
            Known::DeviceName => DeviceAction::Named(text()),
            Known::Deregister => DeviceAction::Ended,
            Known::Create(bus) => {
                let flag = if bus == Bus::Port { ABSOLUTE_PORTS } else { ABSOLUTE_MMIO };
                let bar = Some(item(3)?).filter(|&it| it != NONE).map(|it| (it >> 16) as u8);
                let (region, length, absolute) = (item(0)?, item(1)?, item(2)? & flag != 0);
                let created =
                    DeviceAction::Region { bus, region, length, bar, name: None, absolute };
                self.created.insert(created).clone()
            }
            Known::RegionName(_) => {
                let mut created = self.created.take()?;
                let DeviceAction::Region { region, name, .. } = &mut created else { return None };
                *name = text().filter(|_| item(0) == Some(*region));
                created
            }
            Known::Map(bus) => {
                DeviceAction::Mapped { bus, region: item(0)?, address: item(1)?, length: None }
            }
            Known::Unmap(bus) => DeviceAction::Unmapped { bus: Some(bus), region: item(0)? },
            Known::Access { bus, write } => {
                let access = access(bus, write)?;
                // For any other size the tracer logs uninitialised memory.
                let has_value =
                    matches!((access.size?, self.is_ours), (1 | 2 | 4 | 8, _) | (..8, true));
                let value = has_value.then_some(Access::trim(item(3)?, access.size));
                DeviceAction::Access(Access { value, ..access })
            }
            Known::Fill => {
                let access = access(Bus::Mmio, true)?;
                let value = Some(Access::trim(item(4)?, access.size));
                DeviceAction::Access(Access { value, count: small(3), ..access })
            }
            Known::String { write } => {
                let (requested, count) = (small(3)?, small(4)?);
                length =
                    Some(u64::from(small(2)?) * u64::from(if write { requested } else { count }));
                let (requested, count) = (Some(requested), Some(count));
                DeviceAction::Access(Access { requested, count, ..access(Bus::Port, write)? })
            }
            // The tracer files an MSI here too, with its address as the line.
            Known::Irq => match (item(0)? as u32, item(1)? as u32) {
                (address @ 0x1_0000.., value) if !self.is_ours => {
                    DeviceAction::Msi { address: address.into(), value }
                }
                (line, level) => {
                    DeviceAction::Irq { line, level: Level::from_number(level.into()) }
                }
            },
            Known::Msi => DeviceAction::Msi { address: item(0)?, value: item(1)? as u32 },
            Known::Dma { write } => {
                length = item(1);
                DeviceAction::Dma { address: item(0)?, length: length?, write }
            }
            Known::Data => {
                out.push(piece(Piece::Last { id: group, data: raw()?.to_vec() }));
                return Some(());
            }
            Known::Context => {
                vcpu = item(0).filter(|&vcpu| vcpu < NONE).map(|vcpu| vcpu as u32);
                ticks = item(1).filter(|&ticks| ticks > 0);
                DeviceAction::Prelude
            }
            Known::Lost => return None,
        };
        let device =
            if matches!(known, Known::Register | Known::Deregister) { group } else { parent };
        let activity = DeviceActivity { device: Code::new(0, device as u32), vcpu, ticks, action };
        out.push((event.time, Activity::Device(Box::new(activity))));
        out.extend(
            length.map(|length| piece(Piece::First { id: group, length, data: Vec::new() })),
        );
        Some(())
    }
}
