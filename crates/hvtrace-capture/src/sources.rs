//! Every kind of live source, as a plan names it. Each has a line in `open.rs` too.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Period, kvm, xen};

/// Which producers a command is about. If it names none, all of this user's processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sources {
    /// Processes, by provider name, pattern or pid.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<String>,
    /// Pools in files, each as `FILE` or `FILE@OFFSET`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// Pools that boards send, each through `PATH[@BAUD]`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<String>,
    /// Pools of the Arm hypervisor that this machine runs on, by id or name, or `all`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mempools: Vec<String>,
    /// The host's KVM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kvm: Option<kvm::Options>,
    /// This kernel's scheduler, interrupts and timers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub linux: Option<kvm::LinuxOptions>,
    /// Xen's trace buffers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xen: Option<xen::Options>,
    /// Guests of this machine, through their agents.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guests: Vec<Guest>,
}

/// A guest that is recorded beside its host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Guest {
    /// The host's name or id for its VM.
    pub vm: String,
    /// Its agent, as [`crate::remote::Address`] writes it.
    pub address: String,
    /// The file that holds its agent's key.
    pub key: Option<PathBuf>,
    /// How long it may take to start and to end, and how long it may be silent.
    pub timeout: Option<Period>,
    /// What to record in it. By default its Linux.
    pub sources: Option<Sources>,
}

impl Sources {
    /// The files that hold its pools and keys, and the pools of processes that it may come to read.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = hvtrace::process::list(hvtrace::process::directory()).unwrap_or_default();
        files.extend(self.pools.iter().chain(&self.streams).map(PathBuf::from));
        files.extend(self.guests.iter().filter_map(|guest| guest.key.clone()));
        files
    }

    /// Whether it names none.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
