//! What a live source supplies in order to be listed, masked and recorded.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Capture, Filter, Plan, Result};

/// Somewhere that events are logged now: pools, Xen's buffers, tracefs.
///
/// A recording calls `start`, runs each [`Drain`] on a thread of its own, calls `stop`, gives each
/// drain a [`Pass::Last`], drops the drains and calls `restore`. Once `start` has been called,
/// `stop` and `restore` follow whatever fails, `start` included.
pub trait LiveSource: Send {
    /// The providers and their switches. It changes nothing.
    fn list(&mut self) -> Result<Vec<Provider>>;

    /// Switches groups and events for good.
    fn set_filter(&mut self, filter: &Filter) -> Result<()>;

    /// Adds sources and tracks to `capture`, applies [`Plan::filter`] and switches logging on.
    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>>;

    /// Switches logging off, if that is this source's to do.
    fn stop(&mut self) -> Result<()> {
        Ok(())
    }

    /// Leaves the machine as `start` found it.
    fn restore(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Moves the chunks of some of a source's tracks. It never decodes them.
pub trait Drain: Send {
    /// Sleeps until there may be a chunk, for `limit` at most.
    fn wait(&mut self, limit: Duration) -> Result<()>;

    /// Moves what is there, and no more than the buffers hold, so that a fast producer cannot keep
    /// it from returning.
    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow>;
}

/// How much a [`Drain`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Whole chunks are enough.
    Whole,
    /// Part-filled chunks too, then a [`hvtrace_model::Mark::Complete`] for each track.
    Flush,
    /// All that is left. Logging has been stopped.
    Last,
}

/// What a [`Drain`] wants next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To wait.
    Idle,
    /// To be called again at once.
    Busy,
    /// Its last pass: the producers are gone. The recording ends with its last drain.
    Ended,
}

/// One producer, as `hvtrace list` shows it.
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
    /// Its filter by task, as [`Filter::tasks`] writes it. Empty if it takes all.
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
