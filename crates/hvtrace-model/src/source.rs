//! Everything about one producer that is not in its events.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Clock, Code, DeviceActivity, GroupInfo, Labels, Schema, TaskInfo, TaskKind, Topic};

/// One producer's metadata. It is plain data, so that a file can store it whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    /// The provider's name.
    pub name: String,
    /// Names the interpreter of its events: [`crate::DECLARED`], `xen`, and so on.
    pub dialect: String,
    /// The clock of its events.
    pub clock: Clock,
    /// Its event types.
    pub schema: Schema,
    /// Names for its [`Code`]s.
    pub code_sets: Vec<CodeSet>,
    /// Facts for people and for its interpreter, such as `vendor` and `version`.
    pub properties: BTreeMap<String, String>,
    /// The topics that it can show, each with how to switch its events on.
    pub topics: BTreeMap<Topic, String>,
    /// A full buffer drops new events, not old ones. Then a loss before a track's first event
    /// hides nothing of the time since recording began.
    pub keeps_oldest: bool,
    /// The kind of a task that nothing describes.
    pub default_kind: TaskKind,
    /// VMs and processes known from the start.
    pub groups: Vec<GroupInfo>,
    /// Tasks known from the start.
    pub tasks: Vec<TaskInfo>,
    /// Devices and regions known from the start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceActivity>,
    /// What only the writer of the source's own format needs, in a form of its choosing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub native: String,
}

/// One numbering, such as SVM's exit reasons or Xen's hypercalls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeSet {
    /// What one of them is called: `exit`, `hypercall`, `irq`, `vector`.
    pub name: String,
    /// The names of the values that have one.
    pub labels: Labels,
    /// The numbers are ours, not the producer's, and mean nothing to users.
    pub synthetic: bool,
}

impl CodeSet {
    /// A set of the producer's own numbers.
    pub fn new(name: &str, labels: Labels) -> Self {
        Self { name: name.into(), labels, synthetic: false }
    }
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

    /// The name of `code`, if it has one.
    pub fn label(&self, code: Code) -> Option<&str> {
        let set = self.code_sets.get(usize::from(code.set))?;
        set.labels.get(&code.value.into()).map(String::as_str)
    }
}
