//! One trace's shares, rates and latencies, by VM and by name: what can be compared with another's.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use hvtrace_model::{
    Activity, DeviceAction, DeviceId, Devices, Origin, RunState, Selector, TaskKind, Ticks, Trace,
};

use super::series::Series;
use crate::{DelayKind, Delays, Histogram, Machine, Observer};
use hvtrace_engine::{
    Call, CodeId, Exit, Irq, StateSpan, Stretch, SwitchStep, TaskId, Usage, Virq,
};

/// What is measured; `C` is a code, and later its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Metric<C> {
    /// Indexed as `Usage`.
    Usage(u8),
    Running,
    Runnable,
    Switches,
    Irq(C),
    /// A call, or an access that a device handles. Its name says which.
    Call(C),
    Exit(Option<C>),
    Delay(DelayKind),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Measured {
    pub series: Series,
    pub durations: Histogram,
}

impl Measured {
    fn merge(&mut self, other: &Self) {
        self.series.merge(&other.series);
        self.durations.merge(&other.durations);
    }
}

/// A VM, a process, or the threads of one name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub is_vm: bool,
    pub id: Option<u32>,
    pub name: Option<String>,
}

pub(super) type Metrics = BTreeMap<Metric<String>, Measured>;

/// A trace, reduced for [`super::compare`].
#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) hz: Option<u64>,
    pub(super) duration: Ticks,
    pub(super) cpus: usize,
    pub(super) has_holes: bool,
    pub(super) host: Metrics,
    pub(super) owners: BTreeMap<Owner, Metrics>,
}

struct Collector {
    window: Range<Ticks>,
    lanes: Vec<bool>,
    delays: Delays,
    metrics: HashMap<(Option<TaskId>, Metric<CodeId>), Measured>,
    devices: Devices,
    /// By `DeviceId`.
    accesses: BTreeMap<usize, Measured>,
}

impl Profile {
    /// Reads a whole trace.
    pub fn of(trace: &Trace, selector: &Selector) -> Self {
        let start = || Collector {
            window: selector.window.clip(trace.first_time().unwrap_or(0)..Ticks::MAX),
            lanes: selector.lanes(trace),
            delays: Delays::new(trace),
            metrics: HashMap::default(),
            devices: Devices::new(trace.sources()),
            accesses: BTreeMap::new(),
        };
        let reports_waits = |_: &Collector, machine: &Machine, task| {
            machine.task(task).kind != TaskKind::Idle && machine.is_in(task, &selector.vms)
        };
        let (mut collector, machine, totals) =
            Delays::replay(trace, selector, start, reports_waits);
        collector.settle();
        hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &machine);
        let span = selector.window.clip(machine.start()..machine.now());
        let mut profile = Self {
            hz: trace.clock.hz,
            duration: span.end - span.start,
            cpus: collector.lanes.iter().filter(|&&wanted| wanted).count(),
            has_holes: totals.sum(|tally| tally.gaps) > 0 || machine.contradictions() > 0,
            host: Metrics::new(),
            owners: BTreeMap::new(),
        };
        for (&(task, metric), measured) in &collector.metrics {
            let metrics = match task.map(|task| machine.resolve(task)) {
                None if selector.vms.is_all() => &mut profile.host,
                Some(task)
                    if machine.task(task).kind != TaskKind::Idle
                        && machine.is_in(task, &selector.vms) =>
                {
                    profile.owners.entry(owner(&machine, task)).or_default()
                }
                _ => continue,
            };
            metrics.entry(named(metric, &machine, trace)).or_default().merge(measured);
        }
        for (&device, measured) in collector.accesses.iter().filter(|_| selector.vms.is_all()) {
            let name = format!("device {}", collector.devices.name(DeviceId(device)));
            profile.host.entry(Metric::Call(name)).or_default().merge(measured);
        }
        profile
    }
}

fn owner(machine: &Machine, id: TaskId) -> Owner {
    let task = machine.task(id);
    let is_vm = task.kind == TaskKind::Vcpu;
    match machine.group(id) {
        // A process's id differs from run to run, and so may a named VM's.
        Some(group) => Owner {
            is_vm,
            id: Some(group.id).filter(|_| is_vm || group.name.is_none()),
            name: group.name.clone(),
        },
        None => Owner { is_vm, id: None, name: task.name.clone() },
    }
}

fn named(metric: Metric<CodeId>, machine: &Machine, trace: &Trace) -> Metric<String> {
    let name = |code| machine.code_name(trace.sources(), code);
    match metric {
        Metric::Usage(usage) => Metric::Usage(usage),
        Metric::Running => Metric::Running,
        Metric::Runnable => Metric::Runnable,
        Metric::Switches => Metric::Switches,
        Metric::Irq(code) => Metric::Irq(name(code).name),
        Metric::Call(code) => Metric::Call(format!("{} {}", name(code).kind, name(code).name)),
        Metric::Exit(code) => Metric::Exit(code.map(|code| name(code).name)),
        Metric::Delay(kind) => Metric::Delay(kind),
    }
}

impl Collector {
    fn cover(&mut self, task: Option<TaskId>, metric: Metric<CodeId>, start: Ticks, end: Ticks) {
        let [start, end] = [start, end]
            .map(|time| time.clamp(self.window.start, self.window.end) - self.window.start);
        if start < end {
            self.metrics.entry((task, metric)).or_default().series.cover(start, end);
        }
    }

    #[inline]
    fn count(
        &mut self,
        key: (Option<TaskId>, Metric<CodeId>),
        lane: Option<usize>,
        time: Ticks,
        took: Option<Ticks>,
    ) {
        if self.window.contains(&time) && lane.is_none_or(|lane| self.lanes[lane]) {
            let measured = self.metrics.entry(key).or_default();
            measured.series.count(time - self.window.start);
            took.into_iter().for_each(|ticks| measured.durations.record(ticks));
        }
    }

    fn settle(&mut self) {
        while let Some(delay) = self.delays.pop() {
            let metric = if delay.kind == DelayKind::LongExit {
                Metric::Exit(delay.code)
            } else {
                Metric::Delay(delay.kind)
            };
            self.count(
                (Some(delay.task), metric),
                delay.lane,
                delay.start,
                delay.finished.then_some(delay.duration),
            );
        }
    }
}

impl AsMut<Delays> for Collector {
    fn as_mut(&mut self) -> &mut Delays {
        &mut self.delays
    }
}

impl Observer for Collector {
    fn stretch(&mut self, stretch: &Stretch) {
        if self.lanes[stretch.lane] && stretch.usage != Usage::Unknown {
            self.cover(None, Metric::Usage(stretch.usage as u8), stretch.start, stretch.end);
        }
    }

    fn state(&mut self, span: &StateSpan) {
        self.delays.state(span);
        let metric = match span.state {
            _ if span.lane.is_some_and(|lane| !self.lanes[lane]) => return,
            RunState::Running => Metric::Running,
            RunState::Runnable => Metric::Runnable,
            _ => return,
        };
        self.cover(Some(span.task), metric, span.start, span.end);
    }

    fn exit(&mut self, task: TaskId, exit: &Exit) {
        self.delays.exit(task, exit);
    }

    fn call(&mut self, call: &Call) {
        if call.selected {
            self.count(
                (Some(call.task), Metric::Call(call.code)),
                Some(call.lane),
                call.start,
                call.end.map(|end| end - call.start),
            );
        }
    }

    fn irq(&mut self, irq: &Irq) {
        if irq.selected {
            self.count(
                (None, Metric::Irq(irq.code)),
                Some(irq.lane),
                irq.start,
                irq.end.map(|end| end - irq.start),
            );
        }
    }

    fn virq(&mut self, virq: &Virq) {
        self.delays.virq(virq);
    }

    fn switch(&mut self, lane: usize, time: Ticks, step: SwitchStep) {
        if let SwitchStep::Changed(..) = step {
            self.count((None, Metric::Switches), Some(lane), time, None);
        }
    }

    fn activity(&mut self, machine: &Machine, origin: &Origin, time: Ticks, activity: &Activity) {
        self.delays.activity(machine, origin, time, activity);
        self.settle();
        if let Activity::Device(what) = activity {
            let device = self.devices.apply(origin.source, what);
            let is_selected =
                machine.is_selected() && self.lanes[origin.lane] && self.window.contains(&time);
            if is_selected && matches!(what.action, DeviceAction::Access(_)) {
                let measured = self.accesses.entry(device.0).or_default();
                measured.series.count(time - self.window.start);
                what.ticks.into_iter().for_each(|ticks| measured.durations.record(ticks));
            }
        }
    }
}
