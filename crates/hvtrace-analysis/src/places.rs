//! Exits grouped by where they came from, or by what they touched.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_engine::{CodeId, Exit, Fact, Machine, Observer, PerTask, Period, TaskId};
use hvtrace_model::{Activity, AddressSpace, Selector, Ticks, Trace};
use serde::Serialize;

/// The most places that are told apart. A guest can fault on each of its pages.
const PLACE_LIMIT: usize = 1 << 19;

/// What makes two exits alike, besides their VM and reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    /// The port, MMIO address, register or guest-physical address that they touched.
    Address,
    /// The guest's program counter.
    Pc,
    /// Both of those.
    AddressAndPc,
    /// The guest's thread that ran, where the trace has the guest's own events.
    GuestThread,
}

/// What `hvtrace exits` shows. Field names are JSON keys; times are ticks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// The clock's rate.
    pub hz: Option<u64>,
    /// By total time, the VMM's time included.
    pub places: Vec<PlaceRow>,
    /// Exits for which the trace gives no place.
    pub without_place: u64,
    /// Exits at further places, once there were too many.
    pub beyond_limit: u64,
}

/// The exits of one VM, for one reason, at one place.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct PlaceRow {
    pub vm: Option<u32>,
    /// The VM, or the vCPU if its VM is not known.
    pub label: String,
    pub reason: String,
    pub code: Option<u32>,
    /// `None` for a program counter, or a thread.
    pub space: Option<AddressSpace>,
    /// For a thread, its id.
    pub address: u64,
    /// The name of that port, register or thread, if it has one.
    pub name: Option<String>,
    /// The program counter, where places are both an address and that.
    pub pc: Option<u64>,
    #[serde(flatten)]
    pub cost: Cost,
}

/// Sums over exits. `total` and `max` are the hypervisor's time, as in the summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Cost {
    pub count: u64,
    pub reads: u64,
    pub writes: u64,
    pub total: Ticks,
    pub max: Ticks,
    pub user_space: Ticks,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.reads += other.reads;
        self.writes += other.writes;
        self.total = self.total.saturating_add(other.total);
        self.max = self.max.max(other.max);
        self.user_space = self.user_space.saturating_add(other.user_space);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Place {
    space: Option<AddressSpace>,
    address: u64,
    pc: Option<u64>,
    thread: Option<TaskId>,
}

struct Places {
    by: By,
    window: Period,
    wanted_lanes: Vec<bool>,
    /// For each vCPU, the guest's thread that ran when its open exit began.
    guest_threads: PerTask<Option<TaskId>>,
    costs: HashMap<(TaskId, Option<CodeId>, Place), Cost>,
    without_place: HashMap<TaskId, u64>,
    beyond_limit: HashMap<TaskId, u64>,
}

impl Places {
    fn place(&self, task: TaskId, exit: &Exit) -> Option<Place> {
        let pc = Some(exit.pc).filter(|&pc| pc != 0);
        let accessed = exit.access.map(|(space, address, _)| Place {
            space: Some(space),
            address,
            ..Place::default()
        });
        match self.by {
            By::Address => accessed,
            By::Pc => Some(Place { address: pc?, ..Place::default() }),
            By::AddressAndPc => Some(Place { pc, ..accessed? }),
            By::GuestThread => {
                Some(Place { thread: Some((*self.guest_threads.get(task)?)?), ..Place::default() })
            }
        }
    }

    fn add_exit(&mut self, task: TaskId, exit: &Exit) {
        if !exit.selected
            || !self.wanted_lanes[exit.lane]
            || !self.window.contains(exit.period.start)
        {
            return;
        }
        let Some(place) = self.place(task, exit) else {
            *self.without_place.entry(task).or_default() += 1;
            return;
        };
        let key = (task, exit.reason, place);
        if self.costs.len() >= PLACE_LIMIT && !self.costs.contains_key(&key) {
            *self.beyond_limit.entry(task).or_default() += 1;
            return;
        }
        let write = exit.access.and_then(|(.., write)| write);
        self.costs.entry(key).or_default().add(Cost {
            count: 1,
            reads: u64::from(write == Some(false)),
            writes: u64::from(write == Some(true)),
            total: exit.handling.ticks(),
            max: exit.handling.ticks(),
            user_space: exit.user_space.ticks(),
        });
    }

    fn note_guest_thread(&mut self, machine: &Machine, lane: usize) {
        if let Some(vcpu) = machine.current(lane) {
            *self.guest_threads.entry(vcpu) =
                machine.guest_lane(vcpu).and_then(|lane| machine.current(lane));
        }
    }
}

impl Observer for Places {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Exit(task, exit) => self.add_exit(task, exit),
            Fact::Activity(machine, origin, Activity::GuestExit { .. })
                if self.by == By::GuestThread =>
            {
                self.note_guest_thread(machine, origin.lane);
            }
            _ => {}
        }
    }
}

/// Each CPU has an idle task of its own, but a row is of a whole VM. The first stands for all.
fn one_idle_task(machine: &Machine, thread: TaskId) -> TaskId {
    if !machine.is_idle(thread) {
        return thread;
    }
    let system = machine.task(thread).system;
    let first = machine.tasks().find(|&(id, task)| task.system == system && machine.is_idle(id));
    first.map_or(thread, |(id, _)| id)
}

/// Groups the exits that `selector` takes.
pub fn group_exits(trace: &Trace, selector: &Selector, by: By) -> Report {
    let mut found = Places {
        by,
        window: selector.window.into(),
        wanted_lanes: selector.lanes(trace),
        guest_threads: PerTask::default(),
        costs: HashMap::default(),
        without_place: HashMap::default(),
        beyond_limit: HashMap::default(),
    };
    let machine = hvtrace_engine::replay_window(trace, selector, &mut found);
    hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &machine);
    let is_wanted = |task: TaskId| machine.is_in(task, &selector.vms);

    let mut merged = BTreeMap::<_, Cost>::new();
    for (&(task, reason, place), &cost) in
        found.costs.iter().filter(|((task, ..), _)| is_wanted(*task))
    {
        let reason = reason.map(|code| machine.code_name(trace.sources(), code));
        let place = Place { thread: place.thread.map(|it| one_idle_task(&machine, it)), ..place };
        merged.entry((owner(&machine, task), reason, place)).or_default().add(cost);
    }
    let mut places = Vec::with_capacity(merged.len());
    for (((vm, _, label), reason, place), cost) in merged {
        let thread_id = place.thread.and_then(|thread| machine.task(thread).number());
        places.push(PlaceRow {
            vm,
            label,
            code: reason.as_ref().and_then(|reason| reason.number),
            reason: reason.map_or("unknown".into(), |reason| reason.name),
            space: place.space,
            address: thread_id.map_or(place.address, u64::from),
            name: name_of(trace, &machine, place),
            pc: place.pc,
            cost,
        });
    }
    places.sort_by_key(|row| std::cmp::Reverse(row.cost.total.saturating_add(row.cost.user_space)));
    let sum = |counts: &HashMap<TaskId, u64>| {
        counts.iter().filter(|(task, _)| is_wanted(**task)).map(|(_, count)| count).sum()
    };
    Report {
        hz: trace.clock.hz,
        places,
        without_place: sum(&found.without_place),
        beyond_limit: sum(&found.beyond_limit),
    }
}

fn name_of(trace: &Trace, machine: &Machine, place: Place) -> Option<String> {
    if let Some(thread) = place.thread {
        return Some(machine.label(thread));
    }
    let key = (place.space?, place.address);
    trace.sources().iter().find_map(|source| source.address_names.get(&key)).cloned()
}

/// A task's VM, that VM's generation, and what to call it.
fn owner(machine: &Machine, task: TaskId) -> (Option<u32>, u32, String) {
    match machine.task(machine.resolve(task)).group() {
        Some(id) => {
            let group = machine.group_by_id(id);
            (Some(group.id), group.generation, machine.vm_label(id))
        }
        None => (None, 0, machine.label(task)),
    }
}
