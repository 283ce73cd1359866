//! A row for each stack sample, and for each run of periods without one, as `profile` counts them.

use std::cell::LazyCell;

use hvtrace_analysis::profile::{Owner, Period, Sampled, Sampler, replay_samples};
use hvtrace_analysis::{Fact, Observer};
use hvtrace_engine::replay_window;
use hvtrace_model::{Selector, Ticks, Trace};

use super::batches::{Batches, Cell, Column, Type};

pub const COLUMNS: &[Column] = &[
    ("time", Type::Number),
    ("cpu", Type::Number),
    ("kind", Type::Text),
    ("count", Type::Number),
    ("vm", Type::Number),
    ("vm_name", Type::Text),
    ("process", Type::Number),
    ("sidekick", Type::Flag),
    ("pc", Type::Address),
    ("callers", Type::Addresses),
];

struct Samples<F>(Sampler, F);

impl<F: FnMut(usize, Ticks, Sampled<'_>)> Observer for Samples<F> {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        if let Fact::Activity(machine, origin, activity) = fact {
            self.0.activity(machine, origin, machine.now().ticks(), activity, &mut self.1);
        }
    }
}

pub fn read(trace: &Trace, selector: &Selector, out: &mut Batches<'_>) {
    // Names may come late. Most traces have no sample, and are spared that reading.
    let names = LazyCell::new(|| replay_window(trace, selector, &mut ()));
    let lanes = trace.lanes();
    let write = |lane: usize, time: Ticks, sampled: Sampled<'_>| {
        let (kind, count, rest) = match sampled {
            Sampled::Stack(owner @ Owner { vm, sidekick, user, .. }, pc, callers) => {
                let name = vm.and_then(|id| names.find_group_on(lane, id)?.name.as_deref());
                if !selector.vms.matches(vm.unwrap_or(u32::MAX), name) {
                    return;
                }
                let (pc, callers) = (Cell::Address(pc), Cell::Addresses(callers));
                let kind = if owner.is_host(trace) { "host" } else { "sample" };
                (kind, 1, [vm.into(), name.into(), user.into(), sidekick.into(), pc, callers])
            }
            _ if !selector.vms.is_all() => return,
            Sampled::Idle(count) => ("idle", count, [Cell::Null; 6]),
            Sampled::Unknown(count) => ("unknown", count, [Cell::Null; 6]),
        };
        let ([vm, name, process, sidekick, pc, callers], cpu) = (rest, lanes[lane].cpu.into());
        let (time, kind, count) = (time.into(), kind.into(), count.into());
        out.push(&[time, cpu, kind, count, vm, name, process, sidekick, pc, callers]);
    };
    let mut samples = Samples(Sampler::new(trace, selector, Period::of(trace, None)), write);
    replay_samples(trace, selector, &mut samples);
    samples.0.finish(&mut samples.1);
}
