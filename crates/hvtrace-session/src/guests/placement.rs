//! Decides which VM a guest is, and where its events lie on the host's clock.
//!
//! A stored relation is tried first, and checked against the events. Without one, or if the events
//! deny it, the relation is fitted to them. Wall clocks are never used: they may be seconds apart.

use std::collections::BTreeMap;

use hvtrace_model::{Clock, ClockMap, Hosting, SystemId, TaskKey, Ticks, Trace, VmSelector};

use super::alignment::{Alignment, Basis, Unaligned};
use super::events::GuestEvents;
use super::fit::{Budget, Evidence, Fit, Fitter, Line, Misfit, Pair, Score};
use super::host::{Host, Vm};
use super::stored::{self, CpuMaps, Stored};
use crate::timeline::{Span, USUAL_HZ};

/// The tests that all the VMs of a host share, which take some seconds. Each gets at least a tenth.
const BUDGET: u64 = 100_000_000;
/// A stored relation stands if at most one event in this many falls outside guest mode. Records
/// that are missing without a mark explain a few.
const EVENTS_TO_A_STRAY: u64 = 100;

/// What is known of a guest beforehand.
#[derive(Clone, Copy)]
pub(super) enum Claim<'a> {
    /// It is only a file that came with the host's, and may be any machine's.
    Perhaps,
    /// It is the guest of some VM.
    SomeVm,
    /// It is the guest of a VM that this selects.
    Vm(&'a VmSelector),
}

/// Two placements that differ by no more than this are one.
const SAME_PLACE: std::time::Duration = std::time::Duration::from_millis(1);

/// Where a guest belongs.
pub(super) struct Placement {
    pub vm: Vm,
    pub maps: CpuMaps,
    /// On the guest's own clock.
    pub span: Span,
    pub alignment: Alignment,
}

impl Placement {
    /// How far apart the two put the guest's first or last event.
    fn distance(&self, other: &Self) -> Ticks {
        let [own, others] = [self, other].map(|it| it.span.through(it.maps.of(None)));
        own.first.abs_diff(others.first).max(own.last.abs_diff(others.last))
    }
}

pub(super) fn place(host: &Host, guest: &Trace, claim: Claim<'_>) -> Result<Placement, Unaligned> {
    let events = GuestEvents::read(guest).filter(|events| !events.cpus.is_empty());
    let placer = Placer { host, guest, events: events.ok_or(Unaligned::NoEvents)?, claim };

    if let Some(stored) = stored::by_pairing(&host.trace, guest) {
        if let Claim::Vm(selector) = claim
            && stored.vm.name.is_some()
            && !stored.vm.is_in(selector)
        {
            return Err(Unaligned::NoSuchVm(vec![stored.vm.label()]));
        }
        if let Some(placement) = placer.check(stored, Trust::SameRecording) {
            return Ok(placement);
        }
    }

    let stored = placer.claimed(stored::by_tsc_offsets(&host.trace, guest), |stored| &stored.vm);
    let confirmed = stored.into_iter().filter_map(|it| placer.check(it, Trust::SameBootAtBest));
    if let Some(placement) = best_in_one_vm(confirmed.collect(), &host.trace.clock) {
        return Ok(placement);
    }

    let vms = host.vms(placer.events.busiest_cpu().unwrap_or(0));
    let labels: Vec<_> = vms.iter().map(Vm::label).collect();
    match placer.claimed(vms, |vm| vm) {
        _ if labels.is_empty() => Err(Unaligned::NoVcpus),
        claimed if claimed.is_empty() => Err(Unaligned::NoSuchVm(labels)),
        claimed => placer.fit(claimed),
    }
}

/// The placement that the events bear out best, unless they are of several VMs, or bear out
/// two different ones equally well. `clock` is the host's.
fn best_in_one_vm(mut placements: Vec<Placement>, clock: &Clock) -> Option<Placement> {
    if placements.windows(2).any(|pair| pair[0].vm.hosting.vm != pair[1].vm.hosting.vm) {
        return None;
    }
    let merit = |it: &Placement| (it.alignment.in_guest_mode, it.alignment.basis == Basis::Stored);
    placements.sort_by_key(merit);
    let best = placements.pop()?;
    let tolerance = clock.ticks(SAME_PLACE).unwrap_or(0);
    let is_rival =
        |other: &Placement| merit(other) == merit(&best) && other.distance(&best) > tolerance;
    (!placements.iter().any(is_rival)).then_some(best)
}

/// Whether two traces count one and the same counter, but for an offset.
pub(super) fn is_one_counter(host: &Trace, guest: &Trace) -> bool {
    let has_no_rate = host.clock.hz.is_none() && guest.clock.hz.is_none();
    let are_tsc = stored::is_tsc(&host.clock) && stored::is_tsc(&guest.clock);
    has_no_rate || (are_tsc && host.clock.rate_agrees_with(&guest.clock))
}

/// How sure it is that a stored relation is about this guest.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    /// The files name each other.
    SameRecording,
    /// It is the offset of some VM, and the guest's file may be from another boot.
    SameBootAtBest,
}

struct Placer<'a> {
    host: &'a Host,
    guest: &'a Trace,
    events: GuestEvents,
    claim: Claim<'a>,
}

impl Placer<'_> {
    /// Those of `all` that the guest is said to be. A name that no VM has may be any unnamed one's.
    fn claimed<T>(&self, mut all: Vec<T>, vm_of: impl Fn(&T) -> &Vm) -> Vec<T> {
        if let Claim::Vm(selector) = self.claim {
            if all.iter().any(|it| vm_of(it).is_in(selector)) {
                all.retain(|it| vm_of(it).is_in(selector));
            } else {
                all.retain(|it| selector.only_name().is_some() && vm_of(it).name.is_none());
            }
        }
        all
    }

    /// Accepts a stored relation if the events bear it out, and mends one that is a little off.
    fn check(&self, Stored { vm, maps }: Stored, trust: Trust) -> Option<Placement> {
        if !self.host.span?.overlaps(self.events.span.through(maps.of(None))) {
            return None;
        }
        let rough = &Rough::new(self, maps);
        let as_stored = || Some(self.placement(rough, vm.clone(), None));
        let Some(evidence) = rough.evidence(&vm.hosting) else {
            return if trust == Trust::SameRecording { as_stored() } else { None };
        };
        let budget = Budget::new(BUDGET / 10);
        let fitter = self.fitter(&evidence, &budget);
        let Score { checked, strays } = evidence.score(&Line::default(), 0.0);
        if strays > 0
            && let Ok(fit) = fitter.mend()
            && evidence.score(&fit.line, 0.0).strays < strays
        {
            return Some(self.placement(rough, vm.clone(), Some(fit)));
        }
        let has_proof = match (trust, self.claim) {
            (Trust::SameRecording, _) => true,
            (Trust::SameBootAtBest, Claim::Perhaps) => fitter.is_convincing(&Line::default()),
            (Trust::SameBootAtBest, _) => checked > 0,
        };
        if has_proof && strays * EVENTS_TO_A_STRAY <= checked { as_stored() } else { None }
    }

    /// Fits the guest to each of `vms`, and accepts it if exactly one is a fit.
    fn fit(&self, vms: Vec<Vm>) -> Result<Placement, Unaligned> {
        let rates = match self.guest.clock.hz.zip(self.host.trace.clock.hz) {
            _ if is_one_counter(&self.host.trace, self.guest) => (1, 1),
            Some(rates) => rates,
            None => return Err(Unaligned::UnknownRate),
        };
        let together = ClockMap::pinned(self.events.span.first, self.host.origin().into(), rates);
        let rough = Rough::new(self, CpuMaps::for_all(together));

        // Nobody should wait long for a guess that nobody asked for.
        let shares = if let Claim::Perhaps = self.claim { 10 } else { vms.len().clamp(1, 10) };
        let mut refusal = Unaligned::NoFit;
        let mut fits = Vec::new();
        for vm in vms {
            let Some(evidence) = rough.evidence(&vm.hosting) else { continue };
            match self.fitter(&evidence, &Budget::new(BUDGET / shares as u64)).fit() {
                Ok(fit) => fits.push((vm, fit)),
                Err(Misfit::Ambiguous) => refusal = Unaligned::Ambiguous,
                Err(Misfit::NoLine) => {}
            }
        }
        if fits.len() > 1 {
            return Err(Unaligned::SeveralVms(fits.iter().map(|(vm, _)| vm.label()).collect()));
        }
        let (vm, fit) = fits.pop().ok_or(refusal)?;
        Ok(self.placement(&rough, vm, Some(fit)))
    }

    fn fitter<'a>(&self, evidence: &'a Evidence<'a>, budget: &'a Budget) -> Fitter<'a> {
        Fitter {
            evidence,
            hz: self.host.trace.clock.hz.unwrap_or(USUAL_HZ) as f64,
            is_one_counter: is_one_counter(&self.host.trace, self.guest),
            budget,
        }
    }

    /// Without `fit`, the rough relation is the right one.
    fn placement(&self, rough: &Rough<'_>, mut vm: Vm, fit: Option<Fit>) -> Placement {
        let line = fit.map_or(Line::default(), |fit| fit.line);
        let slack = fit.map_or(0.0, |fit| fit.bound + fit.slack);
        rough.find_other_vcpus(&mut vm.hosting, &line, slack);
        if let Claim::Vm(selector) = self.claim {
            vm.name = vm.name.or(selector.only_name().map(String::from));
        }
        let evidence = rough.evidence(&vm.hosting);
        let score = evidence.as_ref().map_or(Score::default(), |it| it.score(&line, 0.0));
        let with_strays = evidence.filter(|_| score.strays > 0);
        let alignment = Alignment {
            vm: vm.label(),
            basis: fit
                .map_or(Basis::Stored, |it| Basis::Fitted { bound: it.bound.ceil() as Ticks }),
            checked: score.checked,
            in_guest_mode: score.checked.saturating_sub(score.strays),
            deepest_stray: with_strays.map_or(0, |it| it.deepest_stray(&line).ceil() as Ticks),
        };
        Placement { vm, maps: rough.corrected(&line), span: self.events.span, alignment }
    }
}

/// The guest's events, carried to the host's clock by a relation that may be off.
struct Rough<'a> {
    host: &'a Host,
    maps: CpuMaps,
    /// Each CPU's times, in ticks since the host's origin.
    times: BTreeMap<u32, Vec<f64>>,
}

impl<'a> Rough<'a> {
    fn new(placer: &Placer<'a>, maps: CpuMaps) -> Self {
        let origin = i128::from(placer.host.origin());
        let mut times = BTreeMap::new();
        for (&cpu, own_times) in &placer.events.cpus {
            let map = maps.of(Some(cpu));
            let carried = own_times.iter().map(|&time| (map.unclamped(time) - origin) as f64);
            times.insert(cpu, carried.collect());
        }
        Self { host: placer.host, maps, times }
    }

    fn evidence(&self, hosting: &Hosting) -> Option<Evidence<'_>> {
        Evidence::new(hosting.vcpus.iter().map(|(&cpu, &key)| self.pair(cpu, hosting.system, key)))
    }

    fn pair(&self, cpu: u32, system: SystemId, vcpu: TaskKey) -> Pair<'_> {
        let events = self.times.get(&cpu).map_or(&[][..], Vec::as_slice);
        Pair { events, absences: self.host.absences(system, vcpu) }
    }

    /// Gives each CPU that has no vCPU yet the one that it fits under `line`, if there is just one.
    fn find_other_vcpus(&self, hosting: &mut Hosting, line: &Line, slack: f64) {
        for &cpu in self.times.keys() {
            if hosting.vcpus.contains_key(&cpu) {
                continue;
            }
            let fits = |&(system, key): &(SystemId, TaskKey)| {
                let is_free =
                    system == hosting.system && hosting.vcpus.values().all(|&it| it != key);
                let evidence = Evidence::new([self.pair(cpu, system, key)]).filter(|_| is_free);
                let score = evidence.map_or(Score::default(), |it| it.score(line, slack));
                score.checked > 0 && score.strays == 0
            };
            let fitting: Vec<_> = self.host.unassigned_vcpus(cpu).filter(fits).collect();
            if let [(_, key)] = fitting[..] {
                hosting.vcpus.insert(cpu, key);
            }
        }
    }

    /// The rough relation, with what `line` says is wrong with it taken out.
    fn corrected(&self, line: &Line) -> CpuMaps {
        /// Rates are whole numbers, so a drift is written as a fraction of this.
        const ONE: u64 = 1 << 48;
        let origin = self.host.origin();
        let true_origin = i128::from(origin) + line.host_time(0.0).round() as i128;
        let guest_rate = ((1.0 + line.drift) * ONE as f64).round() as u64;
        self.maps.then(&ClockMap::pinned(origin, true_origin, (guest_rate, ONE)))
    }
}
