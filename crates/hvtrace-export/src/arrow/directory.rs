//! Names of tasks and codes. They may come late, so finding them takes a reading of its own.

use foldhash::HashMap;
use hvtrace_analysis::Machine;
use hvtrace_engine::{CodeId, CodeName, TaskId, replay_window};
use hvtrace_model::{Lane, Selector, TaskKind, Trace};

/// Text that is looked up only when a row is written.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Name {
    #[default]
    Absent,
    Word(&'static str),
    Code(CodeId),
    /// The numbering that a code belongs to, such as `hypercall`.
    FamilyOf(CodeId),
}

/// A task as the end of the trace knows it.
pub struct Who {
    pub vm: Option<u32>,
    pub vm_name: Option<String>,
    pub kind: TaskKind,
    /// `None` if it was never identified.
    pub number: Option<u32>,
    pub tid: Option<u32>,
    pub label: String,
    pub selected: bool,
}

/// What the first reading found.
pub struct Directory<'a> {
    pub trace: &'a Trace,
    pub selector: &'a Selector,
    machine: Machine,
    pub lanes: Vec<Lane>,
    /// By [`TaskId::index`].
    pub tasks: Vec<Who>,
}

impl<'a> Directory<'a> {
    pub fn new(trace: &'a Trace, selector: &'a Selector) -> Self {
        let machine = replay_window(trace, selector, &mut ());
        let who = |(id, _)| {
            let id = machine.resolve(id);
            let (task, group) = (machine.task(id), machine.group(id));
            Who {
                vm: group.map(|it| it.id),
                vm_name: group.and_then(|it| it.name.clone()),
                kind: task.kind,
                number: task.number(),
                tid: task.tid(),
                label: machine.label(id),
                selected: machine.is_in(id, &selector.vms),
            }
        };
        let tasks = machine.tasks().map(who).collect();
        Self { trace, selector, lanes: trace.lanes(), machine, tasks }
    }

    /// `None` too for a task that the first reading did not meet, as when the file has changed.
    pub fn who(&self, task: Option<TaskId>) -> Option<&Who> {
        self.tasks.get(task?.index())
    }
}

/// The text of each [`Name`].
#[derive(Default)]
pub struct Texts(HashMap<CodeId, CodeName>);

impl Texts {
    pub fn of<const N: usize>(
        &mut self,
        known: &Directory<'_>,
        names: [Name; N],
    ) -> [Option<&str>; N] {
        for name in names {
            if let Name::Code(code) | Name::FamilyOf(code) = name {
                let look_up = || known.machine.code_name(known.trace.sources(), code);
                self.0.entry(code).or_insert_with(look_up);
            }
        }
        names.map(|name| match name {
            Name::Absent => None,
            Name::Word(word) => Some(word),
            Name::Code(code) => Some(&*self.0[&code].name),
            Name::FamilyOf(code) => Some(&*self.0[&code].kind),
        })
    }
}
