//! The rows of emulated devices.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_model::{Bus, DeviceAction, DeviceActivity, DeviceId, Devices, Origin, Source, Ticks};

use super::names::Names;
use super::row::RowWriter;
use super::store::Store;
use super::summary::{Kind, Span};

/// Beyond this many registers, an access is named without its address: a frame buffer has millions.
const MOST_REGISTERS: usize = 1 << 14;

pub struct DeviceRows {
    pub directory: Devices,
    /// Accesses, interrupts and transfers.
    pub rows: BTreeMap<DeviceId, [RowWriter; 3]>,
    /// For each track, how long its next activity took, if that was logged ahead.
    preludes: HashMap<usize, Ticks>,
    /// The name of each read or write of an address.
    registers: HashMap<(bool, Bus, u64), u64>,
}

impl DeviceRows {
    pub fn new(sources: &[Source]) -> Self {
        let (rows, preludes, registers) = Default::default();
        Self { directory: Devices::new(sources), rows, preludes, registers }
    }

    pub fn add(
        &mut self,
        origin: &Origin,
        end: Ticks,
        activity: &DeviceActivity,
        names: &mut Names,
        store: &mut Store,
    ) {
        if activity.action == DeviceAction::Prelude {
            self.preludes.insert(origin.track, activity.ticks.unwrap_or(0));
            return;
        }
        let ticks = activity.ticks.or(self.preludes.remove(&origin.track)).unwrap_or(0);
        let device = self.directory.apply(origin.source, activity);
        let verb = |write| if write { "write" } else { "read" };
        let (row, key) = match activity.action {
            DeviceAction::Access(ref access) => {
                let address = self.directory.locate(device, access).address;
                let register = (access.write, access.bus, address.unwrap_or(access.address));
                let what = || format!("{} {}", access.bus.name(), verb(access.write));
                let key = match self.registers.get(&register) {
                    Some(&key) => key,
                    None if self.registers.len() >= MOST_REGISTERS => names.text(&what()),
                    None => {
                        let key = names.text(&format!("{} {:#x}", what(), register.2));
                        *self.registers.entry(register).or_insert(key)
                    }
                };
                (0, key)
            }
            DeviceAction::Irq { line, level } => {
                (1, names.text(&format!("IRQ {line} {}", level.name())))
            }
            DeviceAction::Msi { value, .. } => (1, names.text(&format!("MSI {value:#x}"))),
            DeviceAction::Dma { length, write, .. } => {
                (2, names.text(&format!("DMA {}, {length} bytes", verb(write))))
            }
            _ => return,
        };
        let new = || [Kind::Accesses, Kind::Signals, Kind::Transfers].map(RowWriter::new);
        let span = Span { start: end.saturating_sub(ticks), end, key };
        self.rows.entry(device).or_insert_with(new)[row].push(span, store);
    }
}
