//! The relations between a guest's clock and its host's that recorders store.

use std::collections::BTreeMap;

use hvtrace_formats::linux::{self, TscReading};
use hvtrace_model::{Clock, ClockMap, Source, TaskKey, Trace};

use super::host::Vm;

/// From the ticks of each of a guest's CPUs to those of its host's trace.
#[derive(Clone, Default)]
pub(super) struct CpuMaps {
    by_cpu: BTreeMap<u32, ClockMap>,
    /// For any other CPU, and for the rings of the guest's processes.
    other: ClockMap,
}

impl CpuMaps {
    pub fn for_all(map: ClockMap) -> Self {
        Self { by_cpu: BTreeMap::new(), other: map }
    }

    /// `None` if there is no map.
    fn by_cpu(by_cpu: BTreeMap<u32, ClockMap>) -> Option<Self> {
        Some(Self { other: by_cpu.values().next()?.clone(), by_cpu })
    }

    pub fn of(&self, cpu: Option<u32>) -> &ClockMap {
        cpu.and_then(|cpu| self.by_cpu.get(&cpu)).unwrap_or(&self.other)
    }

    /// Each map, followed by `next`.
    pub fn then(&self, next: &ClockMap) -> Self {
        let by_cpu = self.by_cpu.iter().map(|(&cpu, map)| (cpu, map.then(next)));
        Self { by_cpu: by_cpu.collect(), other: self.other.then(next) }
    }
}

/// Where a guest's events lie, if it is this VM.
pub(super) struct Stored {
    pub vm: Vm,
    pub maps: CpuMaps,
}

/// Whether `guest` says that it was recorded along with `host`.
pub(super) fn names_as_host(guest: &Trace, host: &Trace) -> bool {
    let hosts = guest.sources().iter().filter_map(|source| source.pairing.host.as_ref());
    hosts.into_iter().any(|named| host.sources().iter().any(|it| it.pairing.id == Some(named.id)))
}

/// The relation that trace-cmd measured, if the two files name each other.
pub(super) fn by_pairing(host: &Trace, guest: &Trace) -> Option<Stored> {
    let mut pairings = guest.sources().iter().map(|source| &source.pairing);
    let (id, named) = pairings.find_map(|pairing| Some((pairing.id, pairing.host.as_ref()?)))?;
    let source = host.sources().iter().find(|source| source.pairing.id == Some(named.id))?;

    let mut vm = Vm::new(source.system.id, None, None);
    if let Some(listed) = source.pairing.guests.iter().find(|listed| Some(listed.id) == id) {
        let first_vcpu = listed.vcpus.values().next();
        let described = source.tasks.iter().find(|task| Some(&task.key) == first_vcpu);
        vm.hosting.vm = described.and_then(|task| task.group);
        vm.hosting.vcpus = listed.vcpus.clone();
        vm.name = Some(listed.name.clone()).filter(|name| !name.is_empty());
    }
    let mut by_cpu = BTreeMap::new();
    for (&cpu, correction) in &named.cpus {
        if let Some(map) = ClockMap::through(&correction.times, Some(correction.rates)) {
            by_cpu.insert(cpu, map);
        }
    }
    let added = ClockMap::pinned(0, source.pairing.added_ticks.into(), (1, 1));
    Some(Stored { vm, maps: CpuMaps::by_cpu(by_cpu)?.then(&added.then(&to_trace(source, host))) })
}

/// For each VM whose TSC offsets our recorder stored, where they would put this guest.
pub(super) fn by_tsc_offsets(host: &Trace, guest: &Trace) -> Vec<Stored> {
    let Some(to_guest_tsc) = to_tsc(guest) else { return Vec::new() };
    let mut all = Vec::new();
    for source in host.sources() {
        let Some(facts) = linux::Host::of(source) else { continue };
        let mut vms = BTreeMap::<u32, Vec<&linux::Vcpu>>::new();
        for vcpu in &facts.vcpus {
            vms.entry(vcpu.vm).or_default().push(vcpu);
        }
        for (id, vcpus) in vms {
            let group = source.groups.iter().find(|group| group.id == id);
            let mut vm = Vm::new(source.system.id, Some(id), group.and_then(|it| it.name.clone()));
            let mut by_cpu = BTreeMap::new();
            for vcpu in vcpus {
                vm.hosting.vcpus.extend(vcpu.tid.map(|tid| (vcpu.index, TaskKey::thread(tid))));
                if let Some(map) = from_guest_tsc(vcpu, &facts.tsc) {
                    by_cpu.insert(vcpu.index, to_guest_tsc.then(&map));
                }
            }
            if let Some(maps) = CpuMaps::by_cpu(by_cpu) {
                all.push(Stored { vm, maps: maps.then(&to_trace(source, host)) });
            }
        }
    }
    all
}

pub(super) fn is_tsc(clock: &Clock) -> bool {
    clock.name == "tsc"
}

/// From the ticks of `source` to those of the trace that holds it.
fn to_trace(source: &Source, trace: &Trace) -> ClockMap {
    ClockMap::within_recording(&source.clock, &trace.clock).unwrap_or_default()
}

/// From the ticks of a trace to its machine's TSC.
fn to_tsc(trace: &Trace) -> Option<ClockMap> {
    if is_tsc(&trace.clock) {
        return Some(ClockMap::default());
    }
    trace.sources().iter().find_map(|source| {
        let to_trace = to_trace(source, trace);
        let readings = linux::Host::of(source)?.tsc.into_iter();
        let points: Vec<_> = readings.map(|it| (to_trace.apply(it.time), it.tsc)).collect();
        ClockMap::through(&points, None)
    })
}

/// From the TSC that the guest reads on `vcpu` to the clock of the host's `readings`.
fn from_guest_tsc(vcpu: &linux::Vcpu, readings: &[TscReading]) -> Option<ClockMap> {
    let offset = vcpu.tsc_offset?;
    let (ratio, fraction_bits) = vcpu.tsc_ratio.zip(vcpu.tsc_fraction_bits).unwrap_or((1, 0));
    let mut points = Vec::new();
    for reading in readings {
        let scaled = (u128::from(reading.tsc) * u128::from(ratio)).checked_shr(fraction_bits)?;
        // It has none from before the VM began.
        if let Some(guest_tsc) = (scaled as u64).checked_add_signed(offset) {
            points.push((guest_tsc, reading.time));
        }
    }
    ClockMap::through(&points, None)
}
