//! One trace's shares, rates and latencies, by VM and by name: what can be compared with another's.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_engine::{
    CodeId, Counts, Delay, DelayKind, Duration, Fact, Focus, Grounds, Machine, Moment, Need,
    Observer, Period, Proviso, Replayed, StateSpan, SwitchStep, TaskId, Usage, replay_focused,
};
use hvtrace_model::{
    Activity, ConditionKind, DeviceAction, DeviceActivity, DeviceId, Devices, Origin, RunState,
    Selector, Ticks, Trace,
};

use super::series::Series;
use crate::who::lanes_of_hosts;
use crate::{Histogram, guest_of_code, name_in_guest};

/// What is measured; `C` is a code, and later its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Metric<C> {
    /// Indexed as `Usage`.
    Usage(u8),
    Running,
    Runnable,
    Condition(ConditionKind),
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
    /// Counts one occurrence, so long after the start.
    #[inline]
    fn count(&mut self, offset: Duration, took: Option<Duration>) {
        self.series.count(offset.ticks());
        if let Some(took) = took {
            self.durations.record(took.ticks());
        }
    }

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

/// A metric of a task or of the host, and what must be borne out for it to count.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    task: Option<TaskId>,
    metric: Metric<CodeId>,
    proviso: Option<Proviso>,
    grounds: Option<Grounds>,
}

impl Key {
    fn new(task: Option<TaskId>, metric: Metric<CodeId>) -> Self {
        Self { task, metric, proviso: None, grounds: None }
    }

    fn stands(&self, machine: &Machine, task: TaskId) -> bool {
        // Only a guest's I/O has a latency. An exit is compared as it is, with any sleep in it.
        let is_hosts_io = self.metric == Metric::Delay(DelayKind::IoLatency)
            && !machine.always_counts(task, DelayKind::IoLatency);
        let is_proven =
            matches!(self.metric, Metric::Exit(_)) || machine.upholds(task, self.proviso);
        !is_hosts_io
            && is_proven
            && self.grounds.is_none_or(|it| machine.confirm(task, it).is_some())
    }
}

struct Collector {
    window: Period,
    lanes: Vec<bool>,
    host_lanes: Vec<bool>,
    metrics: HashMap<Key, Measured>,
    devices: Devices,
    /// By `DeviceId`.
    accesses: BTreeMap<usize, Measured>,
}

impl Profile {
    /// Reads as much of a trace as `selector` needs.
    pub fn of(trace: &Trace, selector: &Selector) -> Self {
        let mut collector = Collector {
            window: selector.window.clip(trace.first_time().unwrap_or(0)..Ticks::MAX).into(),
            lanes: selector.lanes(trace),
            host_lanes: lanes_of_hosts(trace, selector),
            metrics: HashMap::default(),
            devices: Devices::new(trace.sources()),
            accesses: BTreeMap::new(),
        };
        let focus =
            Focus { period: selector.window.into(), needs: &[Need::Delays], counts: Counts::All };
        let Replayed { machine, all: totals, .. } =
            replay_focused(trace, selector, focus, &mut collector);
        hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &machine);
        let mut profile = Self {
            hz: trace.clock.hz,
            duration: machine.period_in(selector.window).length().ticks(),
            cpus: collector.host_lanes.iter().filter(|&&wanted| wanted).count(),
            has_holes: totals.sum(|tally| tally.gaps) > 0 || machine.contradictions() > 0,
            host: Metrics::new(),
            owners: BTreeMap::new(),
        };
        for (key, measured) in &collector.metrics {
            let metrics = match key.task.map(|task| machine.resolve(task)) {
                None if selector.vms.is_all() => &mut profile.host,
                Some(task)
                    if !machine.is_idle(task)
                        && machine.is_in(task, &selector.vms)
                        && key.stands(&machine, task) =>
                {
                    profile.owners.entry(owner(&machine, task)).or_default()
                }
                _ => continue,
            };
            metrics.entry(named(key.metric, &machine, trace)).or_default().merge(measured);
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
    let is_vm = machine.is_vcpu(id);
    let owner = match machine.group(id) {
        // A process's id differs from run to run, and so may a named VM's.
        Some(group) => Owner {
            is_vm,
            id: Some(group.id).filter(|_| is_vm || group.name.is_none()),
            name: group.name.clone(),
        },
        None => Owner { is_vm, id: None, name: task.name.clone() },
    };
    match (machine.system_of(id).name(), &owner.name) {
        (Some(system), Some(name)) => Owner { name: Some(format!("{name} in {system}")), ..owner },
        _ => owner,
    }
}

fn named(metric: Metric<CodeId>, machine: &Machine, trace: &Trace) -> Metric<String> {
    let name = |code| machine.code_name(trace.sources(), code);
    match metric {
        Metric::Usage(usage) => Metric::Usage(usage),
        Metric::Running => Metric::Running,
        Metric::Runnable => Metric::Runnable,
        Metric::Condition(kind) => Metric::Condition(kind),
        Metric::Switches => Metric::Switches,
        Metric::Irq(code) => {
            Metric::Irq(name_in_guest(&name(code).name, guest_of_code(trace, code).as_deref()))
        }
        Metric::Call(code) => Metric::Call(format!("{} {}", name(code).kind, name(code).name)),
        Metric::Exit(code) => Metric::Exit(code.map(|code| name(code).name)),
        Metric::Delay(kind) => Metric::Delay(kind),
    }
}

impl Collector {
    /// Adds time that was spent on a metric.
    fn cover(&mut self, key: Key, period: Period) {
        let period = period.within(self.window);
        if !period.is_empty() {
            let start = (period.start - self.window.start).ticks();
            let end = (period.end - self.window.start).ticks();
            self.metrics.entry(key).or_default().series.cover(start, end);
        }
    }

    /// Adds one occurrence of a metric.
    #[inline]
    fn count(&mut self, key: Key, lane: Option<usize>, time: Moment, took: Option<Duration>) {
        if self.window.contains(time) && lane.is_none_or(|lane| self.lanes[lane]) {
            self.metrics.entry(key).or_default().count(time - self.window.start, took);
        }
    }

    fn add_span(&mut self, span: &StateSpan) {
        let metric = match span.state {
            _ if span.lane.is_some_and(|lane| !self.lanes[lane]) => return,
            RunState::Running => Metric::Running,
            RunState::Runnable => Metric::Runnable,
            RunState::Blocked | RunState::Offline | RunState::Unknown => return,
        };
        self.cover(Key::new(Some(span.task), metric), span.period);
    }

    fn add_delay(&mut self, delay: &Delay) {
        let metric = match delay.kind {
            DelayKind::LongExit => Metric::Exit(delay.code),
            kind => Metric::Delay(kind),
        };
        let key = Key { proviso: delay.proviso, ..Key::new(Some(delay.task), metric) };
        self.count(key, delay.lane, delay.period.start, delay.finished.then_some(delay.duration));
    }

    fn add_device_activity(
        &mut self,
        machine: &Machine,
        origin: &Origin,
        activity: &DeviceActivity,
    ) {
        let device = self.devices.apply(origin.source, activity);
        let now = machine.now();
        let is_selected =
            machine.is_selected() && self.lanes[origin.lane] && self.window.contains(now);
        if is_selected && matches!(activity.action, DeviceAction::Access(_)) {
            let measured = self.accesses.entry(device.0).or_default();
            measured.count(now - self.window.start, activity.ticks.map(Duration::of));
        }
    }
}

impl Observer for Collector {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch)
                if self.host_lanes[stretch.lane] && stretch.usage != Usage::Unknown =>
            {
                self.cover(Key::new(None, Metric::Usage(stretch.usage as u8)), stretch.period);
            }
            Fact::State(span) => self.add_span(span),
            // Requests to a disk overlap, and are compared as I/O latency.
            Fact::Condition(span) if span.kind != ConditionKind::WaitingForDisk => {
                let key = Key::new(Some(span.task), Metric::Condition(span.kind));
                self.cover(Key { grounds: Some(span.grounds), ..key }, span.period);
            }
            Fact::Call(call) if call.selected => {
                let key = Key::new(Some(call.task), Metric::Call(call.code));
                self.count(key, Some(call.lane), call.start, call.duration());
            }
            Fact::Irq(irq) if irq.selected => {
                let took = irq.end.map(|end| end - irq.start);
                self.count(Key::new(None, Metric::Irq(irq.code)), Some(irq.lane), irq.start, took);
            }
            Fact::Switch(switch)
                if self.host_lanes[switch.lane]
                    && matches!(switch.step, SwitchStep::Changed(..)) =>
            {
                self.count(Key::new(None, Metric::Switches), Some(switch.lane), switch.time, None);
            }
            Fact::Activity(machine, origin, Activity::Device(activity)) => {
                self.add_device_activity(machine, origin, activity);
            }
            Fact::Delay(_, delay) => self.add_delay(delay),
            _ => {}
        }
    }

    #[inline(always)]
    fn wants_delays(&self) -> bool {
        true
    }
}
