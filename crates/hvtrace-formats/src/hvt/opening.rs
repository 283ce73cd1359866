//! What an excerpt must be told of the events that it leaves out: who its tasks are, what each is
//! doing when it starts, and where the devices lie.

use std::collections::BTreeMap;

use hvtrace_engine::{Cutting, Machine, TaskId};
use hvtrace_model::{
    DeviceAction, DeviceActivity, GroupInfo, RunState, Source, SystemId, TaskInfo, TaskKey,
    TaskKind, Topic,
};

/// A source keeps at most this many facts about its devices.
const MOST_DEVICE_FACTS: usize = 4096;

#[derive(Clone, Copy)]
enum Standing {
    Gone,
    Running { lane: usize },
    Other(RunState),
}

/// The `sources` with the tasks of `cutting`. Only an excerpt that has every change of state
/// `keeps_states`: in any other, a state would seem to last.
pub(super) fn with_tasks(
    sources: Vec<Source>,
    cutting: &Cutting,
    keeps_states: bool,
) -> Vec<Source> {
    let machine = &cutting.last;
    let lanes = cutting.trace.lanes();
    let mut roster = Roster::new(sources);
    let at_start = standings_by_real_task(cutting);
    let mut lives = BTreeMap::new();
    for (id, task) in machine.tasks().take(cutting.tasks_by_end) {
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

fn standing(machine: &Machine, id: TaskId) -> Standing {
    let span = machine.open_span(id);
    match (span.state, span.lane) {
        _ if machine.task(id).ended => Standing::Gone,
        (RunState::Running, Some(lane)) => Standing::Running { lane },
        (state, _) => Standing::Other(state),
    }
}

/// A task that ran before anything said who it is gives its place to the one that it proved to be.
fn standings_by_real_task(Cutting { opening, last, .. }: &Cutting) -> BTreeMap<TaskId, Standing> {
    let mut standings: BTreeMap<_, _> =
        opening.tasks().map(|(id, _)| (id, standing(opening, id))).collect();
    for (id, standing) in standings.clone() {
        if let Standing::Running { .. } = standing {
            standings.insert(last.resolve(id), standing);
        }
    }
    standings
}

/// Keeps `facts` to what a later access needs: the names of devices, and their regions.
pub(super) fn note_device(facts: &mut Vec<DeviceActivity>, activity: &DeviceActivity) {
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
