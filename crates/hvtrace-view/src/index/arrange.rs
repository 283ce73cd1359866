//! Gives every row its track, and every track its group.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hvtrace_engine::{GroupId, Machine, TaskId};
use hvtrace_model::{Lane, RunState, SystemId, TaskKind, Ticks, Totals, Trace};

use super::conditions::ConditionRows;
use super::devices::DeviceRows;
use super::layout::{Group, GroupKind, IDLE, Layer, Layout, Task, Track, UNIDENTIFIED};
use super::recorder::{LaneRows, Marks, Owner, Recorder, TaskRows};
use super::row::{Row, RowWriter};
use super::store::Store;
use super::summary::{Kind, SIGN, Span};

/// Returns the layout, the rows that it numbers, and their store.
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
        conditions: recorder.conditions.seen.iter().copied().collect(),
        names: recorder.names.resolve(machine, trace.sources()),
        warnings: trace.diagnostics.all().iter().map(ToString::to_string).collect(),
        ..Layout::default()
    };
    let mut arranger = Arranger { machine, layout, rows: Vec::new(), store: recorder.store };
    let lanes = trace.lanes();
    arranger.add_lanes(&lanes, recorder.lanes);
    arranger.add_tasks(recorder.tasks);
    arranger.add_conditions(recorder.conditions);
    arranger.add_marks(recorder.marks);
    arranger.add_counters(recorder.counters);
    arranger.add_devices(recorder.devices);
    arranger.group_tasks();
    arranger.sort_groups();
    arranger.add_guests(&lanes);
    (arranger.layout, arranger.rows, arranger.store)
}

struct Arranger<'a> {
    machine: &'a Machine,
    layout: Layout,
    rows: Vec<Row>,
    store: Store,
}

/// Tracks and layers.
impl Arranger<'_> {
    fn track(&mut self, track: Track) -> usize {
        self.layout.tracks.push(track);
        self.layout.tracks.len() - 1
    }

    fn named_track(&mut self, name: String) -> usize {
        self.track(Track { label: name.clone(), name, ..Track::default() })
    }

    fn track_of(&self, id: TaskId) -> Option<usize> {
        usize::try_from(self.layout.tasks[id.index()]).ok()
    }

    /// What was done for an idle or unidentified task is shown on its CPU.
    fn home_of(&self, owner: Owner) -> Option<usize> {
        match owner {
            Owner::Lane(lane) => Some(lane),
            Owner::Task(id) => self.track_of(id).or(self.machine.last_lane(id)),
        }
    }

    /// Adds a row, unless it is empty, to the track's `nth` layer of its kind.
    fn place(&mut self, track: usize, nth: usize, row: RowWriter) {
        let Some(row) = row.finish(&mut self.store) else { return };
        let track = &mut self.layout.tracks[track];
        let layers = &mut self.layout.layers;
        let found = track.layers.iter().filter(|&&layer| layers[layer].kind == row.kind).nth(nth);
        let layer = found.copied().unwrap_or_else(|| {
            layers.push(Layer { kind: row.kind, rows: Vec::new(), count: 0, peak: 0.0 });
            track.layers.push(layers.len() - 1);
            layers.len() - 1
        });
        let layer = &mut layers[layer];
        let root = row.root();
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

    /// The lanes come first, so a lane's index is also its track's.
    fn add_lanes(&mut self, lanes: &[Lane], rows: Vec<LaneRows>) {
        let mut of_hosts = Vec::new();
        for (index, (lane, rows)) in lanes.iter().zip(rows).enumerate() {
            let system = self.machine.system_of_lane(index);
            let noun = if lane.physical { "CPU" } else { "Ring" };
            let short = format!("{noun} {}", lane.number);
            let label = in_system(&short, system.name());
            let is_guests = system.host().is_some();
            let name = if is_guests { short } else { label.clone() };
            self.track(Track { name, label, cpu: Some(lane.cpu), ..Track::default() });
            if lane.physical {
                self.place(index, 0, rows.holders);
            }
            for row in [rows.exits, rows.interrupts, rows.idle_states, rows.gaps, rows.sent] {
                self.place(index, 0, row);
            }
            if !is_guests {
                of_hosts.push(index);
            }
        }
        self.add_group(GroupKind::Cpus, "CPUs".into(), None, of_hosts);
    }

    fn add_tasks(&mut self, rows: Vec<TaskRows>) {
        let machine = self.machine;
        for (id, task) in machine.tasks() {
            let home = match (task.kind, task.number()) {
                (TaskKind::Idle, _) => IDLE,
                (_, None) => UNIDENTIFIED,
                (_, Some(number)) => self.add_task(id, number) as i64,
            };
            self.layout.tasks.push(home);
        }
        for (id, _) in machine.tasks() {
            self.layout.tasks[id.index()] = self.layout.tasks[machine.resolve(id).index()];
        }
        for ((id, _), rows) in machine.tasks().zip(rows) {
            if let Some(track) = self.track_of(id) {
                for row in [rows.states, rows.links, rows.sent] {
                    self.place(track, 0, row);
                }
            }
            if let Some(track) = self.home_of(Owner::Task(id)) {
                self.place(track, 0, rows.calls);
            }
        }
    }

    fn add_task(&mut self, id: TaskId, number: u32) -> usize {
        let task = self.machine.task(id);
        let name = match (task.kind, &task.name) {
            (TaskKind::Vcpu, _) => format!("vCPU {number}"),
            (_, Some(name)) => format!("{name} {number}"),
            (TaskKind::Thread, None) => format!("thread {number}"),
            (_, None) => format!("task {number}"),
        };
        let task = Task {
            kind: task.kind,
            vm: self.machine.group(id).map(|group| group.id),
            vcpu: number,
            tid: task.tid(),
            since: self.layout.duration,
            running: 0,
        };
        let label = self.machine.label(id);
        self.track(Track { name, label, task: Some(task), ..Track::default() })
    }

    fn add_conditions(&mut self, rows: ConditionRows) {
        for (task, row) in rows.conditions.into_iter().chain(rows.requests) {
            if let Some(track) = self.track_of(task) {
                self.place(track, 0, row);
            }
        }
        let mut disks = Vec::new();
        for (name, row) in rows.disks {
            let track = self.named_track(self.layout.names[name as usize].clone());
            self.place(track, 0, row);
            disks.push(track);
        }
        self.add_group(GroupKind::Disks, "Disks".into(), None, disks);
    }

    fn add_marks(&mut self, marks: BTreeMap<Owner, Marks>) {
        for (owner, marks) in marks {
            let Some(track) = self.home_of(owner) else { continue };
            for (depth, row) in marks.rows.into_iter().enumerate() {
                self.place(track, depth, row);
            }
        }
    }

    fn add_counters(&mut self, counters: BTreeMap<(u64, Owner), (RowWriter, Span)>) {
        let mut tracks = BTreeMap::new();
        for ((name, owner), (row, _)) in counters {
            let Some(home) = self.home_of(owner) else { continue };
            let counter = &self.layout.names[name as usize];
            let name = format!("{counter} · {}", self.layout.tracks[home].label);
            let track = *tracks.entry(name.clone()).or_insert_with(|| self.named_track(name));
            self.place(track, 0, row);
        }
        let tracks = tracks.into_values().collect();
        self.add_group(GroupKind::Counters, "Counters".into(), None, tracks);
    }

    fn add_devices(&mut self, devices: DeviceRows) {
        let mut tracks = Vec::new();
        for (device, rows) in devices.rows {
            let track = self.named_track(devices.directory.name(device).to_owned());
            for row in rows {
                self.place(track, 0, row);
            }
            tracks.push(track);
        }
        self.add_group(GroupKind::Devices, "Devices".into(), None, tracks);
    }
}

/// Groups.
impl Arranger<'_> {
    /// `None` if none of the tracks has anything to draw.
    fn group(
        &self,
        kind: GroupKind,
        label: String,
        vm: Option<u32>,
        mut tracks: Vec<usize>,
    ) -> Option<Group> {
        tracks.retain(|&track| !self.layout.tracks[track].layers.is_empty());
        (!tracks.is_empty()).then_some(Group { kind, label, vm, tracks })
    }

    fn add_group(&mut self, kind: GroupKind, label: String, vm: Option<u32>, tracks: Vec<usize>) {
        let group = self.group(kind, label, vm, tracks);
        self.layout.groups.extend(group);
    }

    /// Each task that has a track of its own, with that track: vCPUs by number, then the busiest.
    fn tasks_in_order(&self) -> Vec<(TaskId, usize)> {
        let ids = self.machine.tasks().map(|(id, _)| id);
        let real = ids.filter(|&id| self.machine.resolve(id) == id);
        let mut tasks: Vec<_> = real.filter_map(|id| Some((id, self.track_of(id)?))).collect();
        tasks.sort_by_key(|&(_, track)| {
            let task = self.layout.tracks[track].task.as_ref()?;
            let rank = if task.kind == TaskKind::Vcpu { Ticks::MAX } else { task.running };
            Some((Reverse(rank), task.vcpu))
        });
        tasks
    }

    /// Makes a group for each VM and process, but for those inside guests.
    fn group_tasks(&mut self) {
        let machine = self.machine;
        let mut members = BTreeMap::<(SystemId, Option<GroupId>, bool), Vec<_>>::new();
        for (id, track) in self.tasks_in_order() {
            if machine.system_of(id).host().is_none() {
                let task = machine.task(id);
                // A worker may be a thread of the kernel, or of another process than its VM.
                let owner = if machine.is_worker(id) { machine.owner(id) } else { task.group() };
                let is_lone_vcpu = owner.is_none() && machine.is_vcpu(id);
                members.entry((task.system, owner, is_lone_vcpu)).or_default().push((id, track));
            }
        }
        for ((_, owner, _), tasks) in members {
            let (first, _) = tasks[0];
            let owner = owner.map(|id| machine.group_by_id(id));
            let (kind, label) = match (owner, machine.is_vcpu(first)) {
                (Some(vm), true) => (GroupKind::Vm, group_label(vm, "VM")),
                (Some(process), false) => (GroupKind::Process, group_label(process, "process")),
                (None, true) => (GroupKind::Vm, "vCPUs".into()),
                (None, false) => (GroupKind::Threads, "Threads".into()),
            };
            let label = in_system(&label, machine.system_of(first).name());
            let tracks = tasks.into_iter().map(|(_, track)| track).collect();
            self.add_group(kind, label, owner.map(|group| group.id), tracks);
        }
    }

    /// VMs come by id, and processes by how long they ran.
    fn sort_groups(&mut self) {
        let Layout { groups, tracks, .. } = &mut self.layout;
        groups.sort_by_cached_key(|group| {
            let tasks = group.tracks.iter().filter_map(|&track| tracks[track].task.as_ref());
            let ran = tasks.fold(0, |sum: Ticks, task| sum.saturating_add(task.running));
            (group.kind, Reverse(if group.kind == GroupKind::Vm { 0 } else { ran }), group.vm)
        });
    }

    /// Puts each guest's CPUs and threads just below its VM, or else at the end.
    fn add_guests(&mut self, lanes: &[Lane]) {
        let machine = self.machine;
        let tasks = self.tasks_in_order();
        for (id, system) in machine.systems() {
            let Some(hosting) = system.host() else { continue };
            let mut tracks = Vec::new();
            for lane in (0..lanes.len()).filter(|&lane| lanes[lane].system == id) {
                let vcpu = machine.host_vcpu(lane).and_then(|vcpu| self.track_of(vcpu));
                self.layout.tracks[lane].host_vcpu = vcpu;
                tracks.push(lane);
            }
            let vcpu = tracks.iter().find_map(|&lane| self.layout.tracks[lane].host_vcpu);
            let own = tasks.iter().filter(|&&(task, _)| machine.task(task).system == id);
            tracks.extend(own.map(|&(_, track)| track));

            let label = format!("inside {}", system.name().unwrap_or("a guest"));
            let Some(group) = self.group(GroupKind::Guest, label, hosting.vm, tracks) else {
                continue;
            };
            let groups = &mut self.layout.groups;
            let vm = vcpu.and_then(|vcpu| groups.iter().position(|it| it.tracks.contains(&vcpu)));
            groups.insert(vm.map_or(groups.len(), |vm| vm + 1), group);
        }
    }
}

fn group_label(group: &hvtrace_engine::Group, noun: &str) -> String {
    match &group.name {
        Some(name) => format!("{name} ({noun} {})", group.id),
        None => format!("{noun} {}", group.id),
    }
}

fn in_system(label: &str, system: Option<&str>) -> String {
    system.map_or_else(|| label.into(), |system| format!("{label} in {system}"))
}
