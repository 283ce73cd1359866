//! The tracks of the timeline, and all else that the page knows from the start.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use hvtrace_analysis::Machine;
use hvtrace_engine::TaskId;
use hvtrace_model::{RunState, TaskKind, Ticks, Totals, Trace, Window};
use serde::{Deserialize, Serialize};

use super::recorder::{Owner, Recorder};
use super::row::{Row, RowWriter};
use super::store::Store;
use super::summary::{Kind, SIGN};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Layout {
    pub format: String,
    pub hz: Option<u64>,
    /// The first event's tick. It may be too great for a script's numbers, so every moment that
    /// the page gets counts from here.
    #[cfg_attr(test, ts(skip))]
    pub first: Ticks,
    pub duration: Ticks,
    pub events: u64,
    pub lost: u64,
    pub gaps: u64,
    /// Whether there are markers to show as a waterfall.
    pub checkpoints: bool,
    /// Whether a profiler has logged samples.
    pub samples: bool,
    /// In the order in which they are shown.
    pub groups: Vec<Group>,
    /// The first are the lanes, in order.
    pub tracks: Vec<Track>,
    pub layers: Vec<Layer>,
    /// For each task, its track, or [`IDLE`] or [`UNIDENTIFIED`].
    pub tasks: Vec<i64>,
    pub names: Vec<String>,
    /// What was found wrong with the files.
    pub warnings: Vec<String>,
}

impl Layout {
    /// A moment on the trace's own clock, as the page counts it.
    pub fn offset(&self, time: Ticks) -> Ticks {
        time.saturating_sub(self.first)
    }

    /// The reverse of [`Layout::offset`].
    pub fn time(&self, offset: Ticks) -> Ticks {
        self.first.saturating_add(offset)
    }

    /// The offsets that `window` selects, up to and including the last event's.
    pub fn range(&self, window: Window) -> Range<Ticks> {
        let times = window.clip(self.first..self.time(self.duration).saturating_add(1));
        self.offset(times.start)..self.offset(times.end)
    }

    /// The first layer of one kind on a track.
    pub fn layer(&self, track: usize, kind: Kind) -> Option<usize> {
        self.tracks[track].layers.iter().copied().find(|&layer| self.layers[layer].kind == kind)
    }
}

const IDLE: i64 = -1;
const UNIDENTIFIED: i64 = -2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum GroupKind {
    Cpus,
    Vm,
    Devices,
    Counters,
    Process,
    /// Threads whose process is not known.
    Threads,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Group {
    pub kind: GroupKind,
    pub label: String,
    pub vm: Option<u32>,
    pub tracks: Vec<usize>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Track {
    /// Within its group.
    pub name: String,
    /// In a sentence, as the analyses call it.
    pub label: String,
    pub layers: Vec<usize>,
    pub cpu: Option<u32>,
    pub task: Option<Task>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Task {
    #[cfg_attr(test, ts(type = "TaskKind"))]
    pub kind: TaskKind,
    pub vm: Option<u32>,
    pub vcpu: u32,
    pub tid: Option<u32>,
    /// Its first mention, which tells it from an earlier task with its ids.
    pub since: Ticks,
    /// Roughly how long it ran, to put the busiest first.
    pub running: Ticks,
}

/// Rows that are drawn as one: a task has more than one if it was anonymous for a while.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Layer {
    pub kind: Kind,
    #[cfg_attr(test, ts(skip))]
    pub rows: Vec<usize>,
    pub count: u64,
    /// The longest span, or a counter's greatest value.
    pub peak: f64,
}

struct Arranger {
    layout: Layout,
    rows: Vec<Row>,
    store: Store,
}

/// Gives every row of `recorder` its place.
pub fn arrange(
    trace: &Trace,
    machine: &Machine,
    totals: &Totals,
    recorder: Recorder,
) -> (Layout, Vec<Row>, Store) {
    let layout = Layout {
        format: trace.format.clone(),
        hz: trace.clock.hz.filter(|&hz| hz > 0),
        first: machine.start().ticks(),
        duration: (machine.now() - machine.start()).ticks(),
        events: totals.events(),
        lost: totals.lost().saturating_sub(totals.sum(|tally| tally.lost_before)),
        gaps: totals.sum(|tally| tally.gaps),
        checkpoints: recorder.has_checkpoints,
        samples: recorder.has_samples,
        names: recorder.names.resolve(machine, trace.sources()),
        warnings: trace.diagnostics.all().iter().map(ToString::to_string).collect(),
        ..Layout::default()
    };
    let mut out = Arranger { layout, rows: Vec::new(), store: recorder.store };
    for (lane, rows) in trace.lanes().iter().zip(recorder.lanes) {
        let name = format!("{} {}", if lane.physical { "CPU" } else { "Ring" }, lane.cpu);
        let track =
            out.track(Track { label: name.clone(), name, cpu: Some(lane.cpu), ..Track::default() });
        if lane.physical {
            out.place(track, 0, rows.holders);
        }
        [rows.exits, rows.interrupts, rows.gaps, rows.sent]
            .into_iter()
            .for_each(|row| out.place(track, 0, row));
    }
    let lanes = (0..out.layout.tracks.len()).collect();
    out.group(GroupKind::Cpus, "CPUs".into(), None, lanes);

    out.add_tasks(machine);
    let homes = out.layout.tasks.clone();
    // What was done for an idle or unidentified task is shown on its CPU.
    let home = |owner| match owner {
        Owner::Lane(lane) => Some(lane),
        Owner::Task(id) => usize::try_from(homes[id.index()]).ok().or(machine.last_lane(id)),
    };
    for ((id, _), rows) in machine.tasks().zip(recorder.tasks) {
        if let Ok(track) = usize::try_from(homes[id.index()]) {
            [rows.states, rows.links, rows.sent]
                .into_iter()
                .for_each(|row| out.place(track, 0, row));
        }
        if let Some(track) = home(Owner::Task(id)) {
            out.place(track, 0, rows.calls);
        }
    }
    for (owner, marks) in recorder.marks {
        let Some(track) = home(owner) else { continue };
        marks.rows.into_iter().enumerate().for_each(|(depth, row)| out.place(track, depth, row));
    }
    let mut counters = BTreeMap::new();
    for ((name, owner), (row, _)) in recorder.counters {
        let Some(home) = home(owner) else { continue };
        let (counter, owner) = (&out.layout.names[name as usize], &out.layout.tracks[home].label);
        let name = format!("{counter} · {owner}");
        let track = Track { label: name.clone(), name: name.clone(), ..Track::default() };
        let track = *counters.entry(name).or_insert_with(|| out.track(track));
        out.place(track, 0, row);
    }
    out.group(GroupKind::Counters, "Counters".into(), None, counters.into_values().collect());
    let mut devices = Vec::new();
    for (device, rows) in recorder.devices.rows {
        let name = recorder.devices.directory.name(device).to_owned();
        let track = out.track(Track { label: name.clone(), name, ..Track::default() });
        rows.into_iter().for_each(|row| out.place(track, 0, row));
        devices.push(track);
    }
    out.group(GroupKind::Devices, "Devices".into(), None, devices);
    out.group_tasks(machine);
    (out.layout, out.rows, out.store)
}

impl Arranger {
    fn track(&mut self, track: Track) -> usize {
        self.layout.tracks.push(track);
        self.layout.tracks.len() - 1
    }

    fn group(&mut self, kind: GroupKind, label: String, vm: Option<u32>, mut tracks: Vec<usize>) {
        tracks.retain(|&track| !self.layout.tracks[track].layers.is_empty());
        if !tracks.is_empty() {
            self.layout.groups.push(Group { kind, label, vm, tracks });
        }
    }

    /// Adds a row, unless it is empty, to the track's `nth` layer of its kind.
    fn place(&mut self, track: usize, nth: usize, row: RowWriter) {
        let Some(row) = row.finish(&mut self.store) else { return };
        let (track, layers) = (&mut self.layout.tracks[track], &mut self.layout.layers);
        let found = track.layers.iter().filter(|&&layer| layers[layer].kind == row.kind).nth(nth);
        let layer = found.copied().unwrap_or_else(|| {
            layers.push(Layer { kind: row.kind, rows: Vec::new(), count: 0, peak: 0.0 });
            track.layers.push(layers.len() - 1);
            layers.len() - 1
        });
        let (layer, root) = (&mut layers[layer], row.root());
        layer.count += root.count;
        layer.peak = layer.peak.max(match row.kind {
            Kind::Counter => (root.peak.key ^ SIGN) as i64 as f64,
            _ => (root.peak.end - root.peak.start) as f64,
        });
        if let (Some(task), Kind::States) = (&mut track.task, row.kind) {
            let shares = row.levels.last().and_then(|top| top.shares.first());
            let ran = shares.map_or(0.0, |shares| shares.0[RunState::Running as usize].1);
            task.running = task.running.saturating_add(ran as Ticks);
            task.since = task.since.min(root.start);
        }
        layer.rows.push(self.rows.len());
        self.rows.push(row);
    }

    fn add_tasks(&mut self, machine: &Machine) {
        for (id, task) in machine.tasks() {
            let home = match (task.kind, task.number()) {
                (TaskKind::Idle, _) => IDLE,
                (_, None) => UNIDENTIFIED,
                (kind, Some(vcpu)) => {
                    let name = match (kind, &task.name) {
                        (TaskKind::Vcpu, _) => format!("vCPU {vcpu}"),
                        (_, Some(name)) => format!("{name} {vcpu}"),
                        (TaskKind::Thread, None) => format!("thread {vcpu}"),
                        (_, None) => format!("task {vcpu}"),
                    };
                    let (vm, since) = (machine.group(id).map(|it| it.id), self.layout.duration);
                    let task = Some(Task { kind, vm, vcpu, tid: task.tid(), since, running: 0 });
                    self.track(Track { name, label: machine.label(id), task, ..Track::default() })
                        as i64
                }
            };
            self.layout.tasks.push(home);
        }
        for (id, _) in machine.tasks() {
            self.layout.tasks[id.index()] = self.layout.tasks[machine.resolve(id).index()];
        }
    }

    /// VMs come by id, and processes and their threads by how long they ran.
    fn group_tasks(&mut self, machine: &Machine) {
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        let is_real = |&id: &TaskId| machine.resolve(id) == id;
        for id in machine.tasks().map(|(id, _)| id).filter(is_real) {
            let Ok(track) = usize::try_from(self.layout.tasks[id.index()]) else { continue };
            let group = machine.group(id).map(|it| (it.id, it.generation, it.name.clone()));
            let lone_vcpu = group.is_none() && machine.task(id).kind == TaskKind::Vcpu;
            groups.entry((group, lone_vcpu)).or_default().push(track);
        }
        for ((group, _), mut tracks) in groups {
            let task = |track: usize| self.layout.tracks[track].task.as_ref();
            let is_vcpu = |track| task(track).is_some_and(|task| task.kind == TaskKind::Vcpu);
            tracks.sort_by_key(|&track| {
                let ran = |it: &Task| if is_vcpu(track) { Ticks::MAX } else { it.running };
                task(track).map(|it| (Reverse(ran(it)), it.vcpu))
            });
            let is_vm = tracks.iter().copied().any(is_vcpu);
            let (kind, noun) =
                if is_vm { (GroupKind::Vm, "VM") } else { (GroupKind::Process, "process") };
            let (kind, label) = match &group {
                Some((id, _, Some(name))) => (kind, format!("{name} ({noun} {id})")),
                Some((id, _, None)) => (kind, format!("{noun} {id}")),
                None if is_vm => (kind, "vCPUs".into()),
                None => (GroupKind::Threads, "Threads".into()),
            };
            self.group(kind, label, group.map(|group| group.0), tracks);
        }
        let Layout { groups, tracks, .. } = &mut self.layout;
        groups.sort_by_cached_key(|group| {
            let tasks = group.tracks.iter().filter_map(|&track| tracks[track].task.as_ref());
            let ran = tasks.fold(0, |sum: Ticks, task| sum.saturating_add(task.running));
            (group.kind, Reverse(if group.kind == GroupKind::Vm { 0 } else { ran }))
        });
    }
}
