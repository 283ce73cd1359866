//! Triggers on a recording of several systems.

use std::collections::BTreeMap;

use hvtrace_model::{Entry, Origin, SystemId, Trace};

use super::{Firing, Trigger, Triggers};

/// Judges each system by itself, so that nothing in a guest's events can blind its host's triggers.
/// Entries need to be in order only within a system.
pub struct TriggersBySystem {
    triggers: Vec<Trigger>,
    systems: BTreeMap<SystemId, Triggers>,
}

impl TriggersBySystem {
    /// Before any source is known.
    pub fn new(triggers: Vec<Trigger>) -> Self {
        Self { triggers, systems: BTreeMap::new() }
    }

    /// Takes in new sources and tracks.
    pub fn reshape(&mut self, trace: &Trace) {
        for source in trace.sources() {
            let entry = self.systems.entry(source.system.id);
            entry.or_insert_with(|| Triggers::new(self.triggers.clone()));
        }
        self.systems.values_mut().for_each(|triggers| triggers.reshape(trace));
    }

    /// Why some triggers cannot come true in any system.
    pub fn problems(&self) -> Vec<String> {
        let mut systems = self.systems.values();
        let mut common = Vec::from_iter(systems.next().into_iter().flat_map(Triggers::problems));
        for triggers in systems {
            common.retain(|problem| triggers.problems().any(|other| other == *problem));
        }
        common
    }

    /// Takes the next entry, and returns the first trigger that it makes true.
    pub fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>) -> Option<Firing> {
        let system = trace.sources()[origin.source].system.id;
        self.systems.get_mut(&system)?.take(trace, origin, entry)
    }
}
