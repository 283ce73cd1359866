//! Everything about one producer that is not in its events.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    AddressSpace, ClassDeclaration, Clock, Code, CodeClass, CodeMap, CodeSet, ControlGroup,
    CpuQuota, DeviceActivity, GroupInfo, Pairing, Remedy, SchedulerRules, Schema, System, TaskInfo,
    TaskKind, Topic,
};

/// One producer's metadata. It is plain data, so that a file can store it whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    /// The provider's name.
    pub name: String,
    /// Names the interpreter of its events: [`crate::DECLARED`], `xen`, and so on.
    pub dialect: String,
    /// The kernel or hypervisor that it speaks of.
    #[serde(skip_serializing_if = "System::is_default")]
    pub system: System,
    /// The clock of its events.
    pub clock: Clock,
    /// The files of its host or guests that were recorded along with it.
    #[serde(skip_serializing_if = "Pairing::is_empty")]
    pub pairing: Pairing,
    /// Its event types.
    pub schema: Schema,
    /// Names for its [`Code`]s.
    pub code_sets: Vec<CodeSet>,
    /// Facts for people and for its interpreter, such as `vendor` and `version`.
    pub properties: BTreeMap<String, String>,
    /// The topics that it can show, each with how to switch its events on.
    pub topics: BTreeMap<Topic, String>,
    /// The topics whose events are known to have been on, so that their absence proves something.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub recorded: BTreeSet<Topic>,
    /// The topics that the recorder tried to switch on and could not, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unavailable: BTreeMap<Topic, String>,
    /// Some of its CPUs are known not to have been recorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_cpus: bool,
    /// A full buffer drops new events, not old ones. Then a loss before a track's first event
    /// hides nothing of the time since recording began.
    pub keeps_oldest: bool,
    /// The kind of a task that nothing describes.
    pub default_kind: TaskKind,
    /// VMs and processes known from the start.
    pub groups: Vec<GroupInfo>,
    /// Tasks known from the start.
    pub tasks: Vec<TaskInfo>,
    /// The control groups of its VMs, and their ancestors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub control_groups: Vec<ControlGroup>,
    /// The limit on all real-time tasks of a CPU together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_time_quota: Option<CpuQuota>,
    /// Devices and regions known from the start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceActivity>,
    /// The files behind its samples, if a profiler of the host's kernel took them. Such a profiler
    /// varies its rate and may follow only some threads, so a gap between samples means nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<CodeMap>,
    /// What only the writer of the source's own format needs, in a form of its choosing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub native: String,
    /// What its producer says that its codes stand for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub declared_classes: Vec<ClassDeclaration>,
    /// What its codes stand for. See [`crate::Interpreter::declare`], as for the rest.
    #[serde(skip)]
    pub classes: BTreeMap<Code, CodeClass>,
    /// The names of well-known ports and registers.
    #[serde(skip)]
    pub address_names: BTreeMap<(AddressSpace, u64), String>,
    /// How its scheduler behaves.
    #[serde(skip)]
    pub scheduler: SchedulerRules,
    /// What to do about a fault, each as a whole sentence; but a bare command line for recording.
    #[serde(skip)]
    pub remedies: BTreeMap<Remedy, String>,
}

impl Source {
    /// A source of which nothing else is known yet.
    pub fn new(name: &str, dialect: &str) -> Self {
        Self { name: name.into(), dialect: dialect.into(), ..Self::default() }
    }

    /// The index of `set` for [`Code::set`], after adding it if it is new.
    pub fn code_set(&mut self, set: CodeSet) -> u16 {
        let index = self.code_sets.iter().position(|other| *other == set).unwrap_or_else(|| {
            self.code_sets.push(set);
            self.code_sets.len() - 1
        });
        index.try_into().unwrap_or(u16::MAX)
    }

    /// Classes each code that has no class yet by the documented words in its label.
    fn class_codes_by_their_words(&mut self) {
        for (index, set) in (0..=u16::MAX).zip(&self.code_sets) {
            for (&value, label) in set.labels.iter() {
                if let Some(class) = CodeClass::from_label(label) {
                    self.classes.entry(Code::new(index, value as u32)).or_insert(class);
                }
            }
        }
    }

    /// Classes its codes as its producer declares, and the rest by their words.
    pub fn class_codes_as_declared(&mut self) {
        self.class_codes_by_their_words();
        for declaration in &self.declared_classes {
            for code in declaration.codes(&self.code_sets) {
                match declaration.class {
                    Some(class) => self.classes.insert(code, class),
                    None => self.classes.remove(&code),
                };
            }
        }
    }

    /// The name of `code`, if it has one.
    pub fn label(&self, code: Code) -> Option<&str> {
        let set = self.code_sets.get(usize::from(code.set))?;
        set.labels.get(&code.value.into()).map(String::as_str)
    }
}
