//! The relations between a guest's clock and its host's that recorders store.

use std::collections::BTreeMap;

use hvtrace_formats::linux::{self, TscOffsetChange, TscReading};
use hvtrace_model::{Clock, ClockMap, Source, TaskKey, Trace};

use super::host::Vm;
use super::tsc::{HostTsc, MOST_STARTS, Offsets, maps_of_steady_clock};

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

/// Where the TSC offsets that our recorder stored would put this guest, in each VM. If a VM's
/// offsets changed, there is more than one such place, and only the events can choose.
pub(super) fn by_tsc_offsets(host: &Trace, guest: &Trace) -> Vec<Stored> {
    let Some(guest_tsc) = GuestTsc::of(guest) else { return Vec::new() };
    let rates = guest.clock.hz.zip(host.clock.hz);
    let mut all = Vec::new();
    for (index, source) in host.sources().iter().enumerate() {
        let Some(facts) = linux::Host::of(source).filter(|it| !it.vcpus.is_empty()) else {
            continue;
        };
        let readings = on_trace_clock(&facts.tsc, source, host);
        let changes = TscOffsetChange::by_vcpu(host, index, &facts.vcpus);
        let mut vms = BTreeMap::<u32, Vec<&linux::Vcpu>>::new();
        for vcpu in &facts.vcpus {
            vms.entry(vcpu.vm).or_default().push(vcpu);
        }
        for (id, vcpus) in vms {
            // A VMM gives all the vCPUs of a VM one rate.
            let Some(host_tsc) = HostTsc::scaled_for(vcpus[0], &readings) else { continue };
            let group = source.groups.iter().find(|group| group.id == id);
            let mut vm = Vm::new(source.system.id, Some(id), group.and_then(|it| it.name.clone()));
            let mut offsets = BTreeMap::new();
            for vcpu in vcpus {
                vm.hosting.vcpus.extend(vcpu.tid.map(|tid| (vcpu.index, TaskKey::thread(tid))));
                let own = changes.get(&(id, vcpu.id)).map_or(&[][..], Vec::as_slice);
                offsets.extend(Offsets::new(vcpu, own, &host_tsc).map(|it| (vcpu.index, it)));
            }
            let candidates = guest_tsc.candidates(&offsets, &host_tsc, rates);
            all.extend(candidates.into_iter().map(|maps| Stored { vm: vm.clone(), maps }));
        }
    }
    all
}

/// What a guest's trace says of its TSC.
struct GuestTsc {
    /// From the trace's ticks, as long as they keep step with the TSC.
    from_time: Option<ClockMap>,
    /// On the trace's clock. There are none if that clock is the TSC.
    readings: Vec<TscReading>,
}

impl GuestTsc {
    fn of(guest: &Trace) -> Option<Self> {
        if is_tsc(&guest.clock) {
            return Some(Self { from_time: Some(ClockMap::default()), readings: Vec::new() });
        }
        guest.sources().iter().find_map(|source| {
            let readings = on_trace_clock(&linux::Host::of(source)?.tsc, source, guest);
            let points: Vec<_> = readings.iter().map(|it| (it.time, it.tsc)).collect();
            let from_time = ClockMap::through(&points, None);
            (readings.len() >= 2).then_some(Self { from_time, readings })
        })
    }

    /// Each way in which the guest's clock may have followed these offsets of its CPUs.
    fn candidates(
        &self,
        offsets: &BTreeMap<u32, Offsets>,
        host: &HostTsc,
        rates: Option<(u64, u64)>,
    ) -> Vec<CpuMaps> {
        let vcpus: Vec<_> = offsets.values().collect();
        let has_changes = vcpus.iter().any(|vcpu| vcpu.has_changes());
        let has_one_tsc = vcpus.windows(2).all(|pair| pair[0] == pair[1]);

        let mut candidates = Vec::new();
        // The map across the changes covers the last epoch.
        let most_epochs = vcpus.iter().map(|vcpu| vcpu.epoch_count()).max().unwrap_or(0);
        for epoch in 0..most_epochs.saturating_sub(1).clamp(1, MOST_STARTS) {
            candidates.extend(self.in_step(offsets, |vcpu| vcpu.within_epoch(epoch), host));
        }
        if has_changes {
            candidates.extend(self.in_step(offsets, Offsets::across_changes, host));
        }
        if let Some(rates) = rates.filter(|_| has_changes || !has_one_tsc) {
            let maps = maps_of_steady_clock(&self.readings, &vcpus, host, rates);
            candidates.extend(maps.into_iter().map(CpuMaps::for_all));
        }
        candidates
    }

    /// For a clock that keeps step with the TSC of each CPU.
    fn in_step(
        &self,
        offsets: &BTreeMap<u32, Offsets>,
        to_host_tsc: impl Fn(&Offsets) -> ClockMap,
        host: &HostTsc,
    ) -> Option<CpuMaps> {
        let from_time = self.from_time.as_ref()?;
        let by_cpu = offsets.iter().map(|(&cpu, own)| (cpu, from_time.then(&to_host_tsc(own))));
        Some(CpuMaps::by_cpu(by_cpu.collect())?.then(&host.to_time))
    }
}

pub(super) fn is_tsc(clock: &Clock) -> bool {
    clock.name == "tsc"
}

/// From the ticks of `source` to those of the trace that holds it.
fn to_trace(source: &Source, trace: &Trace) -> ClockMap {
    ClockMap::within_recording(&source.clock, &trace.clock).unwrap_or_default()
}

/// The `readings` of `source`, with their times on the clock of the trace that holds it.
fn on_trace_clock(readings: &[TscReading], source: &Source, trace: &Trace) -> Vec<TscReading> {
    let to_trace = to_trace(source, trace);
    readings.iter().map(|it| TscReading { tsc: it.tsc, time: to_trace.apply(it.time) }).collect()
}
