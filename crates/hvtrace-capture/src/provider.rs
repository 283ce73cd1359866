//! A producer and its switches, as a live source describes them.

use serde::{Deserialize, Serialize};

/// One producer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provider {
    /// Its name.
    pub name: String,
    /// `pool`, `xen`, `kvm` or `linux`.
    pub kind: String,
    /// `running`, `stale`, or what else a user should know of it.
    pub state: String,
    /// Its process, if it is one.
    pub pid: Option<u32>,
    /// The file or device that it is read through.
    pub location: String,
    /// What happens when a ring is full.
    pub policy: String,
    /// Its rings: one for each CPU or thread.
    pub rings: u32,
    /// The size of each.
    pub ring_bytes: u64,
    /// Its group mask.
    pub mask: u64,
    /// Its groups.
    pub groups: Vec<Switch>,
    /// The events that have a switch of their own.
    pub events: Vec<Switch>,
    /// Whether it is started, if it is a kernel's pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logging: Option<bool>,
    /// Its filter by task, as [`crate::Filter::tasks`] writes it. Empty if it takes all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
}

/// A group or an event that can be switched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switch {
    /// Its name.
    pub name: String,
    /// A group's bit in the mask, or an event's id.
    pub number: u32,
    /// An event's group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Whether it is on.
    pub enabled: bool,
}
