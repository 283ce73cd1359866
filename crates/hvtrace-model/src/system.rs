//! A system is one kernel or hypervisor. A trace may hold several, whose ids never meet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::TaskKey;

/// Tells the systems of one trace apart. Sources that have the same id share CPUs and tasks.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct SystemId(pub u16);

/// The kernel or hypervisor that a source speaks of. The default is a trace's first or only one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    /// Which one it is.
    pub id: SystemId,
    /// What to call it beside others: a guest's VM, or another machine's file.
    pub name: Option<String>,
    /// Where it runs, if it is a guest of another system in the trace.
    pub host: Option<Hosting>,
}

impl System {
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// Where a guest runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hosting {
    /// The host.
    pub system: SystemId,
    /// The host's id for the VM, if it is known.
    pub vm: Option<u32>,
    /// For each of the guest's CPUs, the host's task that is that CPU.
    pub vcpus: BTreeMap<u32, TaskKey>,
    /// Its events are on the host's clock already. A recorder leaves that to whoever reads.
    pub is_aligned: bool,
}
