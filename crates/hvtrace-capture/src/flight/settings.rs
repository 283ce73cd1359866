//! What a flight recorder keeps, and when it saves that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Period, Size};

const DEFAULT_MEMORY_BYTES: u64 = 256 << 20;
const DEFAULT_DISK_BYTES: u64 = 1 << 30;

/// The settings of a flight recorder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Flight {
    /// How much is kept from before a trigger. It has no default.
    pub window: Option<Period>,
    /// When to save, as text for whoever supplies the [`super::Triggers`].
    pub triggers: Vec<String>,
    /// How long to go on after a trigger: a quarter of the window by default.
    pub after: Option<Period>,
    /// Go on after saving, into numbered files.
    pub repeat: bool,
    /// The most that the window may hold.
    pub max_memory: Option<Size>,
    /// The most that the saved files may take.
    pub max_disk: Option<Size>,
}

impl Flight {
    pub(super) fn before(&self) -> Duration {
        self.window.map_or(Duration::ZERO, |window| window.0)
    }

    pub(super) fn after(&self) -> Duration {
        self.after.map_or(self.before() / 4, |after| after.0)
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        self.max_disk.map_or(DEFAULT_DISK_BYTES, |size| size.0)
    }

    /// A window has to fit the disk too.
    pub(super) fn memory_bytes(&self) -> usize {
        let memory = self.max_memory.map_or(DEFAULT_MEMORY_BYTES, |size| size.0);
        memory.min(self.disk_bytes()).try_into().unwrap_or(usize::MAX)
    }
}
