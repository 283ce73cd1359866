//! Emulated devices: what they do, where their registers are, and their transfers made whole.

mod directory;
mod reader;
mod transfer;

use serde::{Deserialize, Serialize};

pub use directory::{DeviceId, Devices, Region, RegisterPlace};
pub use reader::{DeviceReader, Operation};
pub use transfer::{Piece, Transfer};

use crate::{Code, Ticks};

/// See [`crate::Activity::Device`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceActivity {
    /// Which device. Codes with one label are one device; those with none go by their value.
    pub device: Code,
    /// The vCPU that caused it, as the VMM numbers them.
    pub vcpu: Option<u32>,
    /// How long its handler took, up to the activity's time.
    pub ticks: Option<Ticks>,
    /// What happened.
    pub action: DeviceAction,
}

impl DeviceActivity {
    /// The [`crate::Source::properties`] key that is present if times say when device events were
    /// saved, and not when they happened.
    pub const LATE_TIMES: &str = "device_times";

    /// An action with no vCPU or duration.
    pub fn new(device: Code, action: DeviceAction) -> Self {
        Self { device, vcpu: None, ticks: None, action }
    }
}

/// What a device does, or what is done to it. Regions are numbered for each device and bus.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum DeviceAction {
    /// The device exists, perhaps with a name. This may be said again.
    Named(Option<String>),
    /// It is gone, and its number may be used again.
    Ended,
    /// Its events are logged from now on, or are not.
    Switched(bool),
    /// It has a region, which is not yet anywhere. Accesses that name an `absolute` region give
    /// an address, not an offset.
    Region {
        bus: Bus,
        region: u64,
        length: u64,
        bar: Option<u8>,
        name: Option<String>,
        absolute: bool,
    },
    Mapped {
        bus: Bus,
        region: u64,
        address: u64,
        length: Option<u64>,
    },
    /// With no `bus`, on whichever has that region.
    Unmapped {
        bus: Option<Bus>,
        region: u64,
    },
    Access(Access),
    Irq {
        line: u32,
        level: Level,
    },
    Msi {
        address: u64,
        value: u32,
    },
    /// The device reads or writes guest memory.
    Dma {
        address: u64,
        length: u64,
        write: bool,
    },
    /// The activity's `vcpu` and `ticks` belong to the track's next device activity.
    Prelude,
}

/// The guest reads or writes a device's register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// Where the register is.
    pub bus: Bus,
    /// The region that `address` counts from. With none, `address` is absolute.
    pub region: Option<u64>,
    /// See `region`.
    pub address: u64,
    /// Whether it is a write.
    pub write: bool,
    /// Bytes in each item, if the source says.
    pub size: Option<u32>,
    /// What was read or written.
    pub value: Option<u64>,
    /// The items of a fill, which has a `value`, or of string I/O, which has a transfer.
    pub count: Option<u32>,
    /// The items that string I/O asked for or offered.
    pub requested: Option<u32>,
}

impl Access {
    /// The low `size` bytes of `raw`. Sources leave rubbish in the rest.
    pub fn trim(raw: u64, size: Option<u32>) -> u64 {
        match size {
            Some(size @ ..8) => raw & ((1 << (8 * size)) - 1),
            _ => raw,
        }
    }
}

/// How the guest reaches a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bus {
    /// An x86 I/O port.
    Port,
    /// Device memory.
    Mmio,
    /// The device's own PCI configuration space.
    Config,
}

impl Bus {
    /// Every bus.
    pub const ALL: [Self; 3] = [Self::Port, Self::Mmio, Self::Config];

    /// The name used in output and in meanings.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Port => "port",
            Self::Mmio => "mmio",
            Self::Config => "config",
        }
    }
}

/// What happens to an interrupt line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Level {
    Low,
    High,
    /// An edge: one interrupt, whatever the line's level was.
    Pulse,
}

impl Level {
    /// 0 is low, 1 high, and any other number a pulse.
    pub const fn from_number(number: u64) -> Self {
        match number {
            0 => Self::Low,
            1 => Self::High,
            _ => Self::Pulse,
        }
    }

    /// The name used in output.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::High => "high",
            Self::Pulse => "pulse",
        }
    }
}
