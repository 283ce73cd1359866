//! The tracks of the timeline, and all else that the page knows from the start.

use std::ops::Range;

use hvtrace_model::{TaskKind, Ticks, Window};
use serde::{Deserialize, Serialize};

use super::conditions::Condition;
use super::summary::Kind;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Layout {
    pub format: String,
    pub hz: Option<u64>,
    /// The first event's tick. It may be too great for a script's numbers, so every moment that
    /// the page gets counts from here.
    #[cfg_attr(test, ts(skip))]
    pub first: Ticks,
    pub duration: Ticks,
    pub events: u64,
    pub lost: u64,
    pub gaps: u64,
    /// Whether there are markers to show as a waterfall.
    pub checkpoints: bool,
    /// Whether a profiler has logged samples.
    pub samples: bool,
    /// Those that any task was in.
    pub conditions: Vec<Condition>,
    /// In the order in which they are shown.
    pub groups: Vec<Group>,
    /// The first are the lanes, in order.
    pub tracks: Vec<Track>,
    pub layers: Vec<Layer>,
    /// For each task, its track, or [`IDLE`] or [`UNIDENTIFIED`].
    pub tasks: Vec<i64>,
    pub names: Vec<String>,
    /// What was found wrong with the files.
    pub warnings: Vec<String>,
}

impl Layout {
    /// A moment on the trace's own clock, as the page counts it.
    pub fn offset(&self, time: Ticks) -> Ticks {
        time.saturating_sub(self.first)
    }

    /// The reverse of [`Layout::offset`].
    pub fn time(&self, offset: Ticks) -> Ticks {
        self.first.saturating_add(offset)
    }

    /// The offsets that `window` selects, up to and including the last event's.
    pub fn range(&self, window: Window) -> Range<Ticks> {
        let times = window.clip(self.first..self.time(self.duration).saturating_add(1));
        self.offset(times.start)..self.offset(times.end)
    }

    /// The first layer of one kind on a track.
    pub fn layer(&self, track: usize, kind: Kind) -> Option<usize> {
        self.tracks[track].layers.iter().copied().find(|&layer| self.layers[layer].kind == kind)
    }
}

pub const IDLE: i64 = -1;
pub const UNIDENTIFIED: i64 = -2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum GroupKind {
    Cpus,
    Vm,
    /// The CPUs and threads of a guest's own kernel.
    Guest,
    Disks,
    Devices,
    Counters,
    Process,
    /// Threads whose process is not known.
    Threads,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Group {
    pub kind: GroupKind,
    pub label: String,
    pub vm: Option<u32>,
    pub tracks: Vec<usize>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Track {
    /// Within its group.
    pub name: String,
    /// In a sentence, as the analyses call it.
    pub label: String,
    pub layers: Vec<usize>,
    pub cpu: Option<u32>,
    /// For a guest's CPU, the track of the host's task that it is.
    pub host_vcpu: Option<usize>,
    pub task: Option<Task>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Task {
    #[cfg_attr(test, ts(type = "TaskKind"))]
    pub kind: TaskKind,
    pub vm: Option<u32>,
    pub vcpu: u32,
    pub tid: Option<u32>,
    /// Its first mention, which tells it from an earlier task with its ids.
    pub since: Ticks,
    /// Roughly how long it ran, to put the busiest first.
    pub running: Ticks,
}

/// Rows that are drawn as one: a task has more than one if it was anonymous for a while.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Layer {
    pub kind: Kind,
    #[cfg_attr(test, ts(skip))]
    pub rows: Vec<usize>,
    pub count: u64,
    /// The longest span, or a counter's greatest value.
    pub peak: f64,
}
