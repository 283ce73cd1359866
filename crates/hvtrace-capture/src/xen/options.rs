//! Xen's part of a plan.

use serde::{Deserialize, Serialize};

/// What a [`crate::Plan`] says of Xen besides its filter and buffer size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The CPUs to record, as [`super::CpuChoice`] parses them; all by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<String>,
}
