//! Applies a whole filter to entries, `--vm` included, which takes knowing who runs.

use std::collections::BTreeSet;

use hvtrace_model::{
    Activities, Activity, Description, Entry, Field, Interpreter, Origin, Selector, TaskKey,
    Totals, Trace, TypeCache, VirqTarget, VmSelector, listed,
};

use crate::Machine;

/// Decides which entries a filter takes. Show it every entry of the trace, in time order.
pub struct Selection<'a> {
    trace: &'a Trace,
    selector: Selector,
    /// Only with `--vm`.
    tracking: Option<Tracking>,
}

struct Tracking {
    machine: Machine,
    interpreters: Vec<Box<dyn Interpreter>>,
    meant: Activities,
    vm_fields: TypeCache<Option<Field>>,
    matched: bool,
}

impl<'a> Selection<'a> {
    /// Starts at the beginning of `trace`.
    pub fn new(trace: &'a Trace, selector: Selector) -> Self {
        let tracking = (!selector.vms.is_all()).then(|| Tracking {
            machine: Machine::new(trace),
            interpreters: trace.track_interpreters(),
            meant: Activities::new(),
            vm_fields: TypeCache::default(),
            matched: false,
        });
        Self { trace, selector, tracking }
    }

    /// Whether the next entry is selected. An event belongs to the VMs of the tasks that it names,
    /// or else to the VM that runs on its CPU.
    #[inline]
    pub fn accepts(&mut self, origin: &Origin, entry: &Entry<'_>) -> bool {
        let in_vm = self
            .tracking
            .as_mut()
            .is_none_or(|it| it.follow(self.trace, &self.selector.vms, origin, entry));
        in_vm && self.selector.accepts(self.trace, origin, entry)
    }
}

/// The events and losses that `selector` takes.
pub(crate) fn count(trace: &Trace, selector: &Selector) -> Totals {
    let (mut selection, mut totals) =
        (Selection::new(trace, selector.clone()), Totals::zero(trace));
    let mut entries = trace.entries();
    while let Some((origin, entry)) = entries.next() {
        if selection.accepts(origin, &entry) {
            totals.count(origin, &entry);
        }
    }
    totals
}

impl Drop for Selection<'_> {
    fn drop(&mut self) {
        if let Some(tracking) = self.tracking.as_ref().filter(|tracking| !tracking.matched) {
            note_unmatched_vms(self.trace, &self.selector.vms, &tracking.machine);
        }
    }
}

impl Tracking {
    fn follow(
        &mut self,
        trace: &Trace,
        vms: &VmSelector,
        origin: &Origin,
        entry: &Entry<'_>,
    ) -> bool {
        self.meant.clear();
        self.interpreters[origin.track].interpret_entry(entry, &mut self.meant);
        let mut verdict = None;
        for (time, activity) in &self.meant {
            self.machine.apply(origin, *time, activity, &mut ());
            if let Some(task) = named_task(activity).and_then(|key| self.machine.find(key)) {
                *verdict.get_or_insert(false) |= self.machine.is_in(task, vms);
            }
        }
        let verdict = verdict.or_else(|| {
            let id = self.named_vm(trace, origin, entry)?;
            Some(vms.matches(id, self.machine.find_group(id).and_then(|vm| vm.name.as_deref())))
        });
        let runs =
            || self.machine.current(origin.lane).is_some_and(|task| self.machine.is_in(task, vms));
        let in_vm = verdict.unwrap_or_else(runs);
        self.matched |= in_vm;
        in_vm || matches!(entry, Entry::Mark(..))
    }

    /// An event that means nothing for a task may still be about a VM, as a scheduler's are.
    fn named_vm(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>) -> Option<u32> {
        let Entry::Event(event) = entry else { return None };
        let field = self.vm_fields.get(trace.sources(), origin.source, event, |_, known| {
            known.fields.iter().find(|field| matches!(&*field.name, "vm" | "domain")).cloned()
        });
        let big_endian = trace.sources()[origin.source].schema.big_endian;
        field.as_ref()?.integer(event.payload, big_endian)?.try_into().ok()
    }
}

fn named_task(activity: &Activity) -> Option<TaskKey> {
    match *activity {
        Activity::Running(task)
        | Activity::State { task, .. }
        | Activity::Wake(task)
        | Activity::TaskEnded(task) => Some(task),
        Activity::VirqInjected { target: VirqTarget::Task(task), .. } => Some(task),
        Activity::Describe(ref description) => match **description {
            Description::Task(ref info) => Some(info.key),
            _ => None,
        },
        _ => None,
    }
}

/// Tells the user which VMs there are, if `--vm` names none of them.
pub(crate) fn note_unmatched_vms(trace: &Trace, vms: &VmSelector, machine: &Machine) {
    if vms.is_all() || machine.tasks().any(|(id, _)| machine.is_in(id, vms)) {
        return;
    }
    trace.diagnostics.note("no_such_vm", || {
        let busy = machine.tasks().filter(|(_, task)| task.kind != hvtrace_model::TaskKind::Idle);
        let groups =
            busy.filter_map(|(id, task)| machine.group(id).map(|it| (task.kind, it.id, &it.name)));
        // VMs come first, and a VMM's other threads do not list one again.
        let (mut groups, mut seen) = (Vec::from_iter(BTreeSet::from_iter(groups)), BTreeSet::new());
        groups.retain(|&(_, id, name)| seen.insert((id, name)));
        let name = |(_, id, name): &(_, u32, &Option<String>)| match name {
            Some(name) => format!("{id} ({name})"),
            None => id.to_string(),
        };
        if groups.is_empty() {
            return "--vm selects nothing: the trace names no VM".into();
        }
        format!("--vm selects nothing; the trace has {}", listed(groups.iter().map(name)))
    });
}
