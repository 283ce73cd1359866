//! The kernel's part of a plan.

use serde::{Deserialize, Serialize};

use crate::Size;

/// What to record of KVM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// Take KVM's events from this VM alone, by name or pid.
    pub vm: Option<String>,
    /// The kernel's buffer for each CPU.
    pub buffer_size: Option<Size>,
}

/// What to record of a Linux that need have no KVM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LinuxOptions {
    /// The kernel's buffer for each CPU.
    pub buffer_size: Option<Size>,
}
