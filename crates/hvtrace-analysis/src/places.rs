//! Exits grouped by where they came from, or by what they touched.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_model::{AddressSpace, Selector, Ticks, Trace};
use serde::Serialize;

use crate::{Machine, Observer};
use hvtrace_engine::{CodeId, Exit, TaskId};

/// The most places that are told apart. A guest can fault on each of its pages.
const PLACE_LIMIT: usize = 1 << 19;

/// What makes two exits alike, besides their VM and reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    /// The port, MMIO address, register or guest-physical address that they touched.
    Address,
    /// The guest's program counter.
    Pc,
}

/// What `hvtrace exits` shows. Field names are JSON keys; times are ticks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// The clock's rate.
    pub hz: Option<u64>,
    /// Dearest first, the VMM's time included.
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
    /// `None` for a program counter.
    pub space: Option<AddressSpace>,
    pub address: u64,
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

type Place = (Option<CodeId>, Option<AddressSpace>, u64);

struct Places<'a> {
    by: By,
    selector: &'a Selector,
    wanted_lanes: Vec<bool>,
    costs: HashMap<(TaskId, Place), Cost>,
    without_place: HashMap<TaskId, u64>,
    beyond_limit: HashMap<TaskId, u64>,
}

impl Observer for Places<'_> {
    fn exit(&mut self, task: TaskId, exit: &Exit) {
        if !(exit.selected
            && self.wanted_lanes[exit.lane]
            && self.selector.window.contains(exit.start))
        {
            return;
        }
        let place = match (self.by, exit.access) {
            (By::Address, Some((space, address, _))) => (exit.reason, Some(space), address),
            (By::Pc, _) if exit.pc != 0 => (exit.reason, None, exit.pc),
            _ => return *self.without_place.entry(task).or_default() += 1,
        };
        if self.costs.len() >= PLACE_LIMIT && !self.costs.contains_key(&(task, place)) {
            return *self.beyond_limit.entry(task).or_default() += 1;
        }
        let write = exit.access.and_then(|(.., write)| write);
        self.costs.entry((task, place)).or_default().add(Cost {
            count: 1,
            reads: u64::from(write == Some(false)),
            writes: u64::from(write == Some(true)),
            total: exit.handling,
            max: exit.handling,
            user_space: exit.user_space,
        });
    }
}

/// Reads a whole trace and groups the exits that `selector` takes.
pub fn group_exits(trace: &Trace, selector: &Selector, by: By) -> Report {
    let wanted_lanes = selector.lanes(trace);
    let (costs, without_place, beyond_limit) = Default::default();
    let mut found = Places { by, selector, wanted_lanes, costs, without_place, beyond_limit };
    let (machine, _) = crate::replay(trace, selector, &mut found);
    hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &machine);
    let wanted = |task: TaskId| machine.is_in(task, &selector.vms);

    let mut merged = BTreeMap::<_, Cost>::new();
    for (&(task, (reason, space, address)), &cost) in
        found.costs.iter().filter(|(key, _)| wanted(key.0))
    {
        let reason = reason.map(|code| machine.code_name(trace.sources(), code));
        merged.entry((owner(&machine, task), reason, space, address)).or_default().add(cost);
    }
    let mut places = Vec::with_capacity(merged.len());
    for (((vm, _, label), reason, space, address), cost) in merged {
        let (reason, code) =
            reason.map_or(("unknown".into(), None), |name| (name.name, name.number));
        places.push(PlaceRow { vm, label, reason, code, space, address, cost });
    }
    places.sort_by_key(|row| std::cmp::Reverse(row.cost.total.saturating_add(row.cost.user_space)));
    let sum = |counts: &HashMap<TaskId, u64>| {
        counts.iter().filter(|(task, _)| wanted(**task)).map(|(_, n)| n).sum()
    };
    Report {
        hz: trace.clock.hz,
        places,
        without_place: sum(&found.without_place),
        beyond_limit: sum(&found.beyond_limit),
    }
}

/// A task's VM, that VM's generation, and what to call it.
fn owner(machine: &Machine, task: TaskId) -> (Option<u32>, u32, String) {
    let Some(group) = machine.group(machine.resolve(task)) else {
        return (None, 0, machine.label(task));
    };
    let id = group.id;
    let label =
        group.name.as_ref().map_or_else(|| format!("VM {id}"), |name| format!("{name} (VM {id})"));
    (Some(id), group.generation, label)
}
