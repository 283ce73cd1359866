//! What a recorder stores to tie a guest's file to its host's, as trace-cmd does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{TaskKey, Ticks};

/// The files that were recorded along with one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pairing {
    /// The number by which the others name this one.
    pub id: Option<u64>,
    /// What the user had added to each of this file's times. The others do not know of it.
    pub added_ticks: i64,
    /// Its host's file, if it is a guest's.
    pub host: Option<PairedHost>,
    /// Its guests' files.
    pub guests: Vec<PairedGuest>,
}

impl Pairing {
    /// Whether it names no other file.
    pub fn is_empty(&self) -> bool {
        self.host.is_none() && self.guests.is_empty()
    }
}

/// What a guest's file says of its host's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PairedHost {
    /// Its [`Pairing::id`].
    pub id: u64,
    /// For each of the guest's CPUs, how its clock relates to the host's.
    pub cpus: BTreeMap<u32, Correction>,
}

/// How the clock of one of a guest's CPUs relates to the host's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Correction {
    /// Moments on the guest's clock and on the host's, oldest first.
    pub times: Vec<(Ticks, Ticks)>,
    /// The guest's rate and the host's, in any one unit. They hold before and after `times`.
    pub rates: (u64, u64),
}

/// What a host's file says of a guest's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PairedGuest {
    /// Its [`Pairing::id`].
    pub id: u64,
    /// The VM's name. It may be empty.
    pub name: String,
    /// For each of its CPUs, the host's task that is that CPU.
    pub vcpus: BTreeMap<u32, TaskKey>,
}
