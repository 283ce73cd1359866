//! What an excerpt must be told of the events that it leaves out: who its tasks are, what each is
//! doing when it starts, and where the devices lie.

use std::collections::BTreeMap;
use std::ops::Range;

use hvtrace_engine::{Follower, Machine, TaskId};
use hvtrace_model::{
    Activity, DeviceAction, DeviceActivity, Entry, GroupInfo, Lane, Origin, RunState, Source,
    SystemId, TaskInfo, TaskKey, TaskKind, Ticks, Topic, Trace,
};

/// A source keeps at most this many facts about its devices.
const MOST_DEVICE_FACTS: usize = 4096;

/// Follows a trace to its end, since a name may be logged at any time.
pub(super) struct Opening {
    follower: Follower,
    window: Range<Ticks>,
    sources: Vec<Source>,
    /// Each task that there was when the window began, by its index. `None` until then.
    at_start: Option<Vec<Standing>>,
    /// How many tasks there had been when the window ended.
    tasks_by_end: Option<usize>,
}

#[derive(Clone, Copy)]
enum Standing {
    Gone,
    Running { lane: usize },
    Other(RunState),
}

impl Opening {
    pub fn new(trace: &Trace, follower: Follower, window: Range<Ticks>) -> Self {
        let sources = trace.sources().to_vec();
        Self { follower, window, sources, at_start: None, tasks_by_end: None }
    }

    /// Takes the next entry in time order, and calls `meant` with each of its activities.
    pub fn follow(&mut self, origin: &Origin, entry: &Entry<'_>, mut meant: impl FnMut(&Activity)) {
        let machine = self.follower.machine();
        if self.at_start.is_none() && entry.time() >= self.window.start {
            self.at_start = Some(machine.tasks().map(|(id, _)| standing(machine, id)).collect());
        }
        if self.tasks_by_end.is_none() && entry.time() >= self.window.end {
            self.tasks_by_end = Some(machine.task_count());
        }
        let is_before = self.at_start.is_none();
        let devices = &mut self.sources[origin.source].devices;
        self.follower.follow_and(origin, entry, &mut (), |_, activity| {
            if let (Activity::Device(activity), true) = (activity, is_before) {
                note_device(devices, activity);
            }
            meant(activity);
        });
    }

    /// The sources of the excerpt. Only one that has every change of state `keeps_states`: in any
    /// other, a state would seem to last. `finished` stands in for the rest of a trace that was
    /// not followed to its end.
    pub fn into_sources(
        self,
        finished: Option<Machine>,
        lanes: &[Lane],
        keeps_states: bool,
    ) -> Vec<Source> {
        let machine = finished.as_ref().unwrap_or(self.follower.machine());
        let mut roster = Roster::new(self.sources);
        let at_start = standings_by_real_task(machine, self.at_start.unwrap_or_default());
        let mut lives = BTreeMap::new();
        for (id, task) in machine.tasks().take(self.tasks_by_end.unwrap_or(usize::MAX)) {
            let Some(key) = task.key.filter(|&key| key != TaskKey::Idle) else { continue };
            let system = task.system;
            match at_start.get(&id) {
                Some(Standing::Gone) => roster.remove(system, key),
                // Of two tasks that have one key in turn, the later is told by the window's events.
                _ => _ = lives.entry((system, key)).or_insert(id),
            }
        }

        for ((system, key), id) in lives {
            let task = machine.task(id);
            let standing = at_start.get(&id);
            let group = machine.group(id);
            if let Some(group) = group {
                roster.name_group(system, group.id, group.name.as_ref());
            }
            // Listing it would make it exist from the start.
            if standing.is_none() && key.group().is_some() {
                continue;
            }
            let (info, default_kind) = roster.task(system, key);
            info.name = task.name.clone().or(info.name.take());
            if key.group().is_none() {
                info.group = group.map(|group| group.id).or(info.group);
                info.vcpu = task.vcpu_number().or(info.vcpu);
            }
            if standing.is_some() && task.kind != default_kind {
                info.kind = Some(task.kind);
            }
            match standing.filter(|_| keeps_states) {
                Some(&Standing::Running { lane }) => {
                    info.initial_state = Some(RunState::Running);
                    info.initial_cpu = Some(lanes[lane].number).filter(|_| lanes[lane].physical);
                }
                Some(Standing::Other(RunState::Unknown) | Standing::Gone) | None => {}
                Some(&Standing::Other(state)) => info.initial_state = Some(state),
            }
        }
        roster.into_sources()
    }
}

fn standing(machine: &Machine, id: TaskId) -> Standing {
    let span = machine.open_span(id);
    match (span.state, span.lane) {
        _ if machine.task(id).ended => Standing::Gone,
        (RunState::Running, Some(lane)) => Standing::Running { lane },
        (state, _) => Standing::Other(state),
    }
}

/// A task that ran before anything said who it is gives its place to the one that it proved to be.
fn standings_by_real_task(
    machine: &Machine,
    by_index: Vec<Standing>,
) -> BTreeMap<TaskId, Standing> {
    let mut standings: BTreeMap<_, _> = machine.tasks().map(|(id, _)| id).zip(by_index).collect();
    for (id, standing) in standings.clone() {
        if let Standing::Running { .. } = standing {
            standings.insert(machine.resolve(id), standing);
        }
    }
    standings
}

/// Keeps `facts` to what a later access needs: the names of devices, and their regions.
fn note_device(facts: &mut Vec<DeviceActivity>, activity: &DeviceActivity) {
    use DeviceAction::{Ended, Mapped, Named, Region, Unmapped};
    if !matches!(
        activity.action,
        Named(_) | Ended | Region { .. } | Mapped { .. } | Unmapped { .. }
    ) {
        return;
    }
    let is_outdated = |old: &DeviceAction| match (old, &activity.action) {
        (_, Ended) => true,
        (Mapped { bus, region, .. }, Mapped { bus: new_bus, region: new_region, .. }) => {
            bus == new_bus && region == new_region
        }
        (Mapped { bus, region, .. }, Unmapped { bus: new_bus, region: new_region }) => {
            new_bus.is_none_or(|new_bus| new_bus == *bus) && region == new_region
        }
        _ => false,
    };
    facts.retain(|old| old.device != activity.device || !is_outdated(&old.action));

    let fact = DeviceActivity::new(activity.device, activity.action.clone());
    let is_lasting = !matches!(fact.action, Ended | Unmapped { .. });
    if is_lasting && facts.len() < MOST_DEVICE_FACTS && !facts.contains(&fact) {
        facts.push(fact);
    }
}

/// The sources' lists of tasks, taken out to be changed. The states that they had are forgotten.
struct Roster {
    sources: Vec<Source>,
    /// Each task, with the source that lists it.
    tasks: BTreeMap<(SystemId, TaskKey), (usize, TaskInfo)>,
}

impl Roster {
    fn new(mut sources: Vec<Source>) -> Self {
        let mut tasks = BTreeMap::new();
        for (index, source) in sources.iter_mut().enumerate() {
            for info in source.tasks.drain(..) {
                let info = TaskInfo { initial_state: None, initial_cpu: None, ..info };
                tasks.entry((source.system.id, info.key)).or_insert((index, info));
            }
        }
        Self { sources, tasks }
    }

    /// The source that tells who runs in `system`, or else its first.
    fn main_source(&self, system: SystemId) -> usize {
        let own = self.sources.iter().enumerate().filter(|(_, it)| it.system.id == system);
        let main = own.min_by_key(|(_, source)| !source.topics.contains_key(&Topic::Scheduling));
        main.map_or(0, |(index, _)| index)
    }

    fn remove(&mut self, system: SystemId, key: TaskKey) {
        self.tasks.remove(&(system, key));
    }

    /// The task's entry, and the kind that it has if that names none.
    fn task(&mut self, system: SystemId, key: TaskKey) -> (&mut TaskInfo, TaskKind) {
        let main = self.main_source(system);
        let (source, info) = self.tasks.entry((system, key)).or_insert((main, TaskInfo::new(key)));
        (info, self.sources[*source].default_kind)
    }

    fn name_group(&mut self, system: SystemId, id: u32, name: Option<&String>) {
        let Some(name) = name else { return };
        let main = self.main_source(system);
        let groups = &mut self.sources[main].groups;
        match groups.iter_mut().find(|group| group.id == id) {
            Some(group) => group.name = Some(name.clone()),
            None => groups.push(GroupInfo { id, name: Some(name.clone()), kind: None }),
        }
    }

    fn into_sources(mut self) -> Vec<Source> {
        for (source, info) in self.tasks.into_values() {
            self.sources[source].tasks.push(info);
        }
        self.sources
    }
}
