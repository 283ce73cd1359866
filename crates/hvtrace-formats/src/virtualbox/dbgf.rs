//! The events of the DBGF tracer, and those that we add for what it does not record.

use hvtrace_model::{Bus, EventType, Field};

use super::catalog::{Descriptor, Item, RAW};

/// The flags of a region whose accesses give absolute addresses.
pub const ABSOLUTE_PORTS: u64 = 0x1;
pub const ABSOLUTE_MMIO: u64 = 0x1000;
/// The `iPciRegion` of a region that is no BAR, and the `vcpu` of an event that has none.
pub const NONE: u64 = u32::MAX as u64;

const U16: u32 = 4;
const U32: u32 = 6;
const I32: u32 = 7;
const U64: u32 = 8;
const DEBUG: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Known {
    Register,
    Deregister,
    Create(Bus),
    Map(Bus),
    Unmap(Bus),
    Access { bus: Bus, write: bool },
    Fill,
    String { write: bool },
    Irq,
    Msi,
    Dma { write: bool },
    Data,
    DeviceName,
    RegionName(Bus),
    Context,
    Lost,
}

type Items = &'static [(&'static str, u32)];

const MMIO: (&str, u32) = ("hMmioRegion", U64);
const PORTS: (&str, u32) = ("hIoPorts", U64);
const MMIO_ACCESS: Items = &[MMIO, ("offMmio", U64), ("cbXfer", U64), ("u64Val", U64)];
const PORT_ACCESS: Items = &[PORTS, ("offPort", U16), ("cbXfer", U64), ("u32Val", U32)];
const STRING: Items =
    &[PORTS, ("offPort", U16), ("cbItem", U32), ("cTransfersReq", U32), ("cTransfersRet", U32)];
const DMA: Items = &[("GCPhys", U64), ("cbXfer", U64)];

/// The tracer declares this many of [`EVENTS`] at the start of every log.
pub const DECLARED_FIRST: usize = 10;

#[rustfmt::skip]
pub const EVENTS: &[(Known, &str, &str, Items)] = &[
    (Known::Map(Bus::Mmio), "Dev.MmioMap", "A region gets an address", &[MMIO, ("GCPhysMmioBase", U64)]),
    (Known::Unmap(Bus::Mmio), "Dev.MmioUnmap", "A region loses its address", &[MMIO]),
    (Known::Access { bus: Bus::Mmio, write: false }, "Dev.MmioRead", "The guest reads a register", MMIO_ACCESS),
    (Known::Access { bus: Bus::Mmio, write: true }, "Dev.MmioWrite", "The guest writes a register", MMIO_ACCESS),
    (Known::Map(Bus::Port), "Dev.IoPortMap", "A range of ports gets a base", &[PORTS, ("IoPortBase", U16)]),
    (Known::Unmap(Bus::Port), "Dev.IoPortUnmap", "A range of ports loses its base", &[PORTS]),
    (Known::Access { bus: Bus::Port, write: false }, "Dev.IoPortRead", "The guest reads a port", PORT_ACCESS),
    (Known::Access { bus: Bus::Port, write: true }, "Dev.IoPortWrite", "The guest writes a port", PORT_ACCESS),
    (Known::Irq, "Dev.Irq", "The device sets a line", &[("iIrq", I32), ("fIrqLvl", I32)]),
    (Known::Msi, "Dev.IoApicMsi", "The device sends an MSI", &[("GCPhys", U64), ("u32Val", U32)]),
    (Known::Register, "EvtSrc.Register", "A device appears", &[]),
    (Known::Deregister, "EvtSrc.Deregister", "A device is gone", &[]),
    (Known::Create(Bus::Mmio), "Dev.MmioCreate", "The device has a region", &[MMIO, ("cbRegion", U64), ("fIomFlags", U32), ("iPciRegion", U32)]),
    (Known::Create(Bus::Port), "Dev.IoPortCreate", "The device has a range of ports", &[PORTS, ("cPorts", U16), ("fIomFlags", U32), ("iPciRegion", U32)]),
    (Known::Fill, "Dev.MmioFill", "The guest writes one value many times", &[MMIO, ("offMmio", U64), ("cbItem", U32), ("cItems", U32), ("u32Val", U32)]),
    (Known::String { write: false }, "Dev.IoPortReadStr", "The guest reads a port many times", STRING),
    (Known::String { write: true }, "Dev.IoPortWriteStr", "The guest writes a port many times", STRING),
    (Known::Dma { write: false }, "Dev.GCPhysRead", "The device reads guest memory", DMA),
    (Known::Dma { write: true }, "Dev.GCPhysWrite", "The device writes guest memory", DMA),
    (Known::Data, "Dev.RwData", "The bytes of the transfer that opened this group", &[("abData", RAW)]),
    (Known::DeviceName, "hvtrace.DeviceName", "The device's name, in UTF-8", &[("name", RAW)]),
    (Known::RegionName(Bus::Mmio), "hvtrace.MmioName", "A region's name, in UTF-8", &[MMIO, ("name", RAW)]),
    (Known::RegionName(Bus::Port), "hvtrace.IoPortName", "A range's name, in UTF-8", &[PORTS, ("name", RAW)]),
    (Known::Context, "hvtrace.Context", "The next event's vCPU (all ones: none) and handling time (0: unknown)", &[("vcpu", U32), ("ns", U64)]),
    (Known::Lost, "hvtrace.Lost", "Events were lost here (all ones: an unknown number)", &[("count", U64)]),
];

impl Known {
    /// What an event type is, and its items in the order of [`EVENTS`]. Numbers differ from log to
    /// log, so it goes by names.
    pub fn of(event: &EventType) -> Option<(Self, Vec<Field>)> {
        let &(known, _, _, items) = EVENTS.iter().find(|(_, id, ..)| *id == event.name)?;
        let fields = items.iter().map(|(name, _)| event.field(name).cloned());
        Some((known, fields.collect::<Option<_>>()?))
    }

    /// Whether its group is its place in the tracer's ring, which rises unless the ring overran.
    pub fn has_ring_id(self) -> bool {
        use Known::{Context, Data, Deregister, DeviceName, Lost, RegionName, Register};
        !matches!(self, Register | Deregister | Data | DeviceName | RegionName(_) | Context | Lost)
    }

    pub fn descriptor(self) -> Descriptor {
        let (_, id, description, items) = *EVENTS
            .iter()
            .find(|(known, ..)| *known == self)
            .expect("no event is of the config bus");
        let item = |&(name, code): &(&str, u32)| Item {
            name: name.into(),
            description: String::new(),
            code,
            raw_bytes: 0,
        };
        Descriptor {
            id: id.into(),
            description: description.into(),
            severity: DEBUG,
            items: items.iter().map(item).collect(),
            ..Descriptor::default()
        }
    }
}
