//! Which control group each thread is in, and the limits that apply to it.

use std::path::Path;

use foldhash::HashMap;
use hvtrace_model::{ControlGroup, Source, SystemId};
use serde::{Deserialize, Serialize};

use crate::ids::ControlGroupId;

/// A trace may name any number of paths. A host has some thousands at most.
const MOST_GROUPS: usize = 1 << 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ControlGroups {
    groups: Vec<ControlGroup>,
    /// For each group, its nearest known ancestor.
    parents: Vec<Option<ControlGroupId>>,
    by_path: HashMap<(SystemId, String), ControlGroupId>,
    by_number: HashMap<(SystemId, u64), ControlGroupId>,
    by_thread: HashMap<(SystemId, u32), ControlGroupId>,
    by_process: HashMap<(SystemId, u32), ControlGroupId>,
}

impl ControlGroups {
    pub fn declare(&mut self, sources: &[Source]) {
        for source in sources {
            let system = source.system.id;
            for group in &source.control_groups {
                let Some(id) = self.at_path(system, &group.path) else { return };
                self.by_number.extend(group.id.map(|number| ((system, number), id)));
                self.by_thread.extend(group.threads.iter().map(|&tid| ((system, tid), id)));
                self.by_process.extend(group.processes.iter().map(|&pid| ((system, pid), id)));
                self.groups[id.0 as usize] = group.clone();
            }
        }
        for ((system, path), id) in &self.by_path {
            let mut ancestors = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
            let parent = ancestors.find_map(|path| self.by_path.get(&(*system, path.into())));
            self.parents[id.0 as usize] = parent.copied().filter(|parent| parent != id);
        }
    }

    pub fn get(&self, id: ControlGroupId) -> &ControlGroup {
        &self.groups[id.0 as usize]
    }

    /// The group with this path, added if it is new.
    pub fn at_path(&mut self, system: SystemId, path: &str) -> Option<ControlGroupId> {
        let key = (system, path.to_owned());
        if let Some(&id) = self.by_path.get(&key) {
            return Some(id);
        }
        if self.groups.len() == MOST_GROUPS {
            return None;
        }
        let id = ControlGroupId(self.groups.len() as u32);
        self.groups.push(ControlGroup { path: path.into(), ..ControlGroup::default() });
        self.parents.push(None);
        self.by_path.insert(key, id);
        Some(id)
    }

    /// The group that the kernel knows by this number.
    pub fn numbered(&self, system: SystemId, number: u64) -> Option<ControlGroupId> {
        self.by_number.get(&(system, number)).copied()
    }

    pub fn of_thread(
        &self,
        system: SystemId,
        tid: Option<u32>,
        pid: Option<u32>,
    ) -> Option<ControlGroupId> {
        let own = tid.and_then(|tid| self.by_thread.get(&(system, tid)));
        own.or_else(|| self.by_process.get(&(system, pid?))).copied()
    }

    pub fn is_within(&self, id: ControlGroupId, ancestor: ControlGroupId) -> bool {
        ControlGroup::is_within(&self.get(id).path, &self.get(ancestor).path)
    }

    /// A group and its known ancestors, nearest first.
    pub fn lineage(&self, id: ControlGroupId) -> impl Iterator<Item = ControlGroupId> {
        std::iter::successors(Some(id), |id| self.parents[id.0 as usize])
    }

    /// The one in its lineage whose quota bites most: by the kernel's count, or else the tightest.
    pub fn quota_holder(&self, id: ControlGroupId) -> Option<ControlGroupId> {
        let severity = |&id: &ControlGroupId| {
            let group = self.get(id);
            let quota = group.cpu_quota.as_ref()?;
            let tightness = quota.period_us.saturating_mul(1000) / quota.quota_us.max(1);
            Some((group.throttled_us.unwrap_or(0), tightness))
        };
        self.lineage(id).filter(|id| severity(id).is_some()).max_by_key(severity)
    }
}
