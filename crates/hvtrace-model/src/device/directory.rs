//! Which devices there are, what they are called, and where their regions lie just now.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Access, Bus, DeviceAction, DeviceActivity};
use crate::{Code, CodeSet, Source};

/// Later devices count as one, so that a damaged trace cannot name millions.
const MAX_DEVICES: usize = 1 << 14;
/// Later regions are forgotten.
const MAX_REGIONS: usize = 1 << 18;

/// A device's place in [`Devices`], from 0 up. A number that is used again gets a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId(pub usize);

/// A range of a device's registers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Region {
    /// What the VMM calls it.
    pub name: Option<String>,
    /// Its size in bytes or ports, if known.
    pub length: Option<u64>,
    /// Where it is mapped, if it is.
    pub base: Option<u64>,
    /// The PCI BAR that places it.
    pub bar: Option<u8>,
    absolute: bool,
}

/// Where an access went, as far as the trace tells. It has an address, a region, or both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterPlace {
    /// The port or guest-physical address.
    pub address: Option<u64>,
    /// The region's number, and the offset in it.
    pub within: Option<(u64, u64)>,
}

#[derive(Clone, Debug, Default)]
struct Device {
    source: usize,
    name: String,
    ended: bool,
    regions: BTreeMap<(Bus, u64), Region>,
    by_base: BTreeMap<(Bus, u64), u64>,
}

/// The devices of a trace. Show it every device activity, in time order.
#[derive(Clone, Debug)]
pub struct Devices {
    code_sets: Vec<Vec<CodeSet>>,
    devices: Vec<Device>,
    /// What each code that was met stands for, as an index in `current`.
    by_code: HashMap<(usize, Code), usize>,
    by_label: HashMap<(usize, Result<String, u32>), usize>,
    current: Vec<DeviceId>,
    regions: usize,
}

impl Devices {
    /// The devices that `sources` declare.
    pub fn new(sources: &[Source]) -> Self {
        let code_sets = sources.iter().map(|source| source.code_sets.clone()).collect();
        let (devices, by_code, by_label, current) = Default::default();
        let mut all = Self { code_sets, devices, by_code, by_label, current, regions: 0 };
        for (index, source) in sources.iter().enumerate() {
            source.devices.iter().for_each(|activity| _ = all.apply(index, activity));
        }
        all
    }

    /// Every device so far.
    pub fn ids(&self) -> impl Iterator<Item = DeviceId> + use<> {
        (0..self.devices.len()).map(DeviceId)
    }

    /// Its name, or else `device N`.
    pub fn name(&self, device: DeviceId) -> &str {
        &self.devices[device.0].name
    }

    /// The index of the source that logs it.
    pub fn source(&self, device: DeviceId) -> usize {
        self.devices[device.0].source
    }

    /// One of its regions.
    pub fn region(&self, device: DeviceId, bus: Bus, region: u64) -> Option<&Region> {
        self.devices[device.0].regions.get(&(bus, region))
    }

    /// All its regions, each with its bus and number.
    pub fn regions(&self, device: DeviceId) -> impl Iterator<Item = (Bus, u64, &Region)> {
        self.devices[device.0].regions.iter().map(|(&(bus, number), it)| (bus, number, it))
    }

    /// Takes note of an activity of source `source`, and says which device it is about.
    pub fn apply(&mut self, source: usize, activity: &DeviceActivity) -> DeviceId {
        let is_named = matches!(activity.action, DeviceAction::Named(_));
        let id = self.identify(source, activity.device, is_named);
        let device = &mut self.devices[id.0];
        let has_room = self.regions < MAX_REGIONS;
        let before = device.regions.len();
        match activity.action {
            DeviceAction::Named(Some(ref name)) if !name.is_empty() => device.name.clone_from(name),
            DeviceAction::Ended => device.ended = true,
            DeviceAction::Region { bus, region, length, bar, ref name, absolute } if has_room => {
                let region = device.regions.entry((bus, region)).or_default();
                region.name = name.clone().filter(|name| !name.is_empty());
                (region.length, region.bar, region.absolute) = (Some(length), bar, absolute);
            }
            DeviceAction::Mapped { bus, region: number, address, length } => {
                device.unmap(bus, number);
                if has_room || device.regions.contains_key(&(bus, number)) {
                    let region = device.regions.entry((bus, number)).or_default();
                    (region.base, region.length) = (Some(address), length.or(region.length));
                    device.by_base.insert((bus, address), number);
                }
            }
            DeviceAction::Unmapped { bus, region } => {
                let buses = Bus::ALL.into_iter().filter(|&it| bus.is_none_or(|bus| bus == it));
                buses.for_each(|bus| device.unmap(bus, region));
            }
            _ => {}
        }
        self.regions += device.regions.len() - before;
        id
    }

    /// Where an access of `device` goes, as its regions lie now.
    pub fn locate(&self, device: DeviceId, access: &Access) -> RegisterPlace {
        let (device, &Access { bus, address, .. }) = (&self.devices[device.0], access);
        let Some(number) = access.region else {
            let mut below = device.by_base.range((bus, 0)..=(bus, address));
            let within = below.next_back().map(|(&(_, base), &number)| (number, address - base));
            let fits = |&(number, offset): &(u64, u64)| {
                device.regions[&(bus, number)].length.is_some_and(|length| offset < length)
            };
            return RegisterPlace { address: Some(address), within: within.filter(fits) };
        };
        let region = device.regions.get(&(bus, number));
        let base = region.and_then(|region| region.base);
        if region.is_some_and(|region| region.absolute) {
            let offset = base.and_then(|base| address.checked_sub(base));
            RegisterPlace { address: Some(address), within: offset.map(|offset| (number, offset)) }
        } else {
            let within = Some((number, address));
            RegisterPlace { address: base.and_then(|base| base.checked_add(address)), within }
        }
    }

    fn identify(&mut self, source: usize, code: Code, is_named: bool) -> DeviceId {
        let known = self.by_code.get(&(source, code)).copied();
        if let Some(id) = known.map(|slot| self.current[slot])
            && !(is_named && self.devices[id.0].ended)
        {
            return id;
        }
        if self.devices.len() >= MAX_DEVICES {
            let name = "other devices".into();
            self.devices.resize(MAX_DEVICES + 1, Device { source, name, ..Device::default() });
            return DeviceId(MAX_DEVICES);
        }
        let set = self.code_sets[source].get(usize::from(code.set));
        let label = set.and_then(|set| set.labels.get(&code.value.into())).cloned();
        let key = (source, label.clone().ok_or(code.value));
        let slot = *self.by_label.entry(key).or_insert(self.current.len());
        self.by_code.insert((source, code), slot);
        let living = self.current.get(slot).filter(|id| !(is_named && self.devices[id.0].ended));
        if let Some(&id) = living {
            return id;
        }
        let id = DeviceId(self.devices.len());
        let name = label.unwrap_or_else(|| format!("device {}", code.value));
        self.devices.push(Device { source, name, ..Device::default() });
        self.current.resize(self.current.len().max(slot + 1), id);
        self.current[slot] = id;
        id
    }
}

impl Device {
    fn unmap(&mut self, bus: Bus, number: u64) {
        let base = self.regions.get_mut(&(bus, number)).and_then(|region| region.base.take());
        if let Some(base) = base.filter(|&base| self.by_base.get(&(bus, base)) == Some(&number)) {
            self.by_base.remove(&(bus, base));
        }
    }
}
