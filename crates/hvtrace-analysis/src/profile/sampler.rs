//! Joins the records of each stack sample, and tells what the periods without one were.

use foldhash::HashSet;
use hvtrace_model::{
    Activity, CodeMap, CodeSpace, Origin, Sample, Selector, TaskKind, Ticks, Trace, Window,
};

use super::Period;
use crate::Machine;

/// Outer frames beyond this many are dropped.
const DEEPEST: usize = 256;

/// A gap that is short of a whole number of periods by no more than a period over this is jitter.
const JITTER_DIVISOR: u64 = 20;

/// Whose stack it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Owner {
    /// The VM, if it is known.
    pub vm: Option<u32>,
    /// The code is the hypervisor's sidekick.
    pub sidekick: bool,
    /// The guest's process, in user mode.
    pub user: Option<u32>,
    /// If a profiler of the host's took it: its source, and its index in [`CodeMap::spaces`] there.
    pub space: Option<(usize, u32)>,
}

impl Owner {
    /// What its source knows of its addresses.
    pub fn code<'a>(&self, trace: &'a Trace) -> Option<(&'a CodeMap, &'a CodeSpace)> {
        let (source, index) = self.space?;
        let code = trace.sources().get(source)?.code.as_ref()?;
        Some((code, code.spaces.get(index as usize)?))
    }

    /// Whether the code is the host's own. `vm` is then the process, which may be no VM.
    pub fn is_host(&self, trace: &Trace) -> bool {
        self.code(trace).is_some_and(|(_, space)| !space.is_guest)
    }
}

/// What a CPU was found doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampled<'a> {
    /// One sample: the program counter, and return addresses from the innermost.
    Stack(Owner, u64, &'a [u64]),
    /// So many samples of the idle task, or periods in which none was due.
    Idle(u64),
    /// So many samples that are missing from the trace.
    Unknown(u64),
}

#[derive(Clone, Debug, Default)]
struct Cpu {
    selected: bool,
    /// The time and number of its last sample.
    last: Option<(Ticks, Option<u64>)>,
    /// Events have been lost since.
    had_gap: bool,
    /// The time and owner of that sample, while more of its `frames` may come.
    open: Option<(Ticks, Owner)>,
    frames: Vec<u64>,
}

/// Turns activities into whole samples, which go to `out` with their lane and time. It applies
/// every filter but `--vm`.
#[derive(Clone, Debug)]
pub struct Sampler {
    window: Window,
    period: Option<Period>,
    idle_vms: HashSet<u32>,
    cpus: Vec<Cpu>,
}

impl Sampler {
    /// Without a `period`, only samples of the idle task are idle.
    pub fn new(trace: &Trace, selector: &Selector, period: Option<Period>) -> Self {
        let groups = trace.sources().iter().flat_map(|source| &source.groups);
        let cpu = |number| Cpu { selected: selector.cpus.contains(number), ..Cpu::default() };
        Self {
            window: selector.window,
            period,
            idle_vms: groups.filter(|it| it.kind == Some(TaskKind::Idle)).map(|it| it.id).collect(),
            cpus: trace.lanes().iter().map(|lane| cpu(lane.cpu)).collect(),
        }
    }

    /// Takes what [`crate::Observer::activity`] is told.
    #[inline]
    pub fn activity(
        &mut self,
        machine: &Machine,
        origin: &Origin,
        time: Ticks,
        activity: &Activity,
        out: &mut impl FnMut(usize, Ticks, Sampled<'_>),
    ) {
        match activity {
            Activity::Sample(sample) if self.cpus[origin.lane].selected => {
                self.sample(machine, origin, time, sample, out);
            }
            Activity::GapBegin => {
                // What follows a loss may be the end of some other stack.
                self.close(origin.lane, out);
                self.cpus[origin.lane].had_gap = true;
            }
            _ => {}
        }
    }

    /// Tells each CPU's last sample, which was waiting for more frames.
    pub fn finish(&mut self, out: &mut impl FnMut(usize, Ticks, Sampled<'_>)) {
        (0..self.cpus.len()).for_each(|lane| self.close(lane, out));
    }

    fn close(&mut self, lane: usize, out: &mut impl FnMut(usize, Ticks, Sampled<'_>)) {
        let cpu = &mut self.cpus[lane];
        if let Some(((time, owner), (&pc, callers))) = cpu.open.take().zip(cpu.frames.split_first())
        {
            out(lane, time, Sampled::Stack(owner, pc, callers));
        }
    }

    fn sample(
        &mut self,
        machine: &Machine,
        origin: &Origin,
        time: Ticks,
        sample: &Sample,
        out: &mut impl FnMut(usize, Ticks, Sampled<'_>),
    ) {
        let lane = origin.lane;
        if !sample.continues {
            self.close(lane, out);
            self.fill_since_last(lane, time, sample.number, out);
            self.cpus[lane].frames.clear();
            if !self.window.contains(time) || !machine.is_selected() {
                return;
            }
            let running = machine.current(lane).map(|task| machine.resolve(task));
            let vm = sample.group.or_else(|| Some(machine.group(running?)?.id));
            let is_idle = match sample.group {
                Some(vm) => self.idle_vms.contains(&vm),
                None => running.is_some_and(|task| machine.task(task).kind == TaskKind::Idle),
            };
            if is_idle && !sample.sidekick {
                return out(lane, time, Sampled::Idle(1));
            }
            let user = (sample.user && !sample.sidekick).then_some(sample.process);
            let space = sample.space.map(|index| (origin.source, index));
            let owner = Owner { vm, sidekick: sample.sidekick, user, space };
            self.cpus[lane].open = Some((time, owner));
        }
        let cpu = &mut self.cpus[lane];
        let number = cpu.last.and_then(|(_, number)| number);
        if number.zip(sample.number).is_some_and(|(open, own)| open != own) {
            self.close(lane, out);
        } else if cpu.open.is_some() {
            cpu.frames.extend(sample.frames.iter().take(DEEPEST - cpu.frames.len()));
        }
    }

    /// A jump in the numbers is that many unknown samples. Other whole periods with none are idle.
    fn fill_since_last(
        &mut self,
        lane: usize,
        time: Ticks,
        number: Option<u64>,
        out: &mut impl FnMut(usize, Ticks, Sampled<'_>),
    ) {
        let cpu = &mut self.cpus[lane];
        let had_gap = std::mem::take(&mut cpu.had_gap);
        let Some((before, previous)) = cpu.last.replace((time, number)) else { return };
        let elapsed = time.saturating_sub(before);
        let periods = |ticks: Ticks| elapsed.saturating_add(ticks / JITTER_DIVISOR) / ticks;
        let empty = self.period.map_or(0, |period| periods(period.ticks).saturating_sub(1));
        let missed = match previous.zip(number) {
            Some((previous, number)) if number > previous => number - previous - 1,
            // The profiler started again, or nothing tells what the lost events were.
            Some(_) => empty,
            None if had_gap => empty,
            None => 0,
        };
        if missed == 0 && empty == 0 {
            return;
        }
        // Spread evenly over the gap, and rounded so that adjacent windows add up.
        let inside = self.window.clip(before..time);
        let share = |count: u64| {
            let until =
                |at: Ticks| u128::from(count) * u128::from(at - before) / u128::from(elapsed);
            match inside.is_empty() {
                true if elapsed == 0 && self.window.contains(time) => count,
                true => 0,
                false => (until(inside.end) - until(inside.start)) as u64,
            }
        };
        if let count @ 1.. = share(missed) {
            out(lane, inside.start, Sampled::Unknown(count));
        }
        if let count @ 1.. = share(empty.saturating_sub(missed)) {
            out(lane, inside.start, Sampled::Idle(count));
        }
    }
}
