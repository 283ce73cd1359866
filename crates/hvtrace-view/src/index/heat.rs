//! The overview's heat map: which VMs wait for a CPU, and which CPUs are busy, over time.

use std::ops::Range;

use hvtrace_model::{RunState, TaskKind, Ticks};
use serde::Serialize;

use super::Index;
use super::layout::{Group, GroupKind};
use super::row::Visitor;
use super::summary::{Kind, Shares, Span, Summary, UNKNOWN};
use crate::error::Result;

const COLUMNS: u64 = 48;
/// Only the hottest rows are sent.
const MOST_ROWS: usize = 64;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Heat {
    /// Where the first column starts, and how wide each is.
    from: Ticks,
    width: Ticks,
    /// How much each VM waited for a CPU. In a trace with no VM, each process.
    waiting: HeatRows,
    /// How much each CPU worked.
    busy: HeatRows,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HeatRows {
    /// The hottest first.
    rows: Vec<HeatRow>,
    /// How many cooler ones there are.
    left_out: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HeatRow {
    label: String,
    /// The CPU's track, or the first of the VM's.
    track: usize,
    /// A share of the time, from 0 to 1. For a VM, the mean of its vCPUs.
    share: f32,
    cells: Vec<HeatCell>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HeatCell {
    share: f32,
    /// The longest wait that touches the cell.
    longest: Option<Wait>,
}

#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Wait {
    track: usize,
    start: Ticks,
    end: Ticks,
}

impl Index {
    pub fn heat(&self, range: &Range<Ticks>) -> Result<Heat> {
        let groups = &self.layout.groups;
        let has_vms = groups.iter().any(|group| group.kind == GroupKind::Vm);
        let waiters = if has_vms { GroupKind::Vm } else { GroupKind::Process };

        let mut waiting = Vec::new();
        let mut busy = Vec::new();
        for group in groups {
            if group.kind == waiters {
                let tracks = self.waiting_tracks(group);
                waiting.extend(self.heat_row(&group.label, &tracks, Kind::States, range)?);
            } else if group.kind == GroupKind::Cpus {
                for &track in &group.tracks {
                    let label = &self.layout.tracks[track].label;
                    busy.extend(self.heat_row(label, &[track], Kind::Holders, range)?);
                }
            }
        }
        Ok(Heat {
            from: range.start,
            width: column_width(range),
            waiting: HeatRows::hottest(waiting),
            busy: HeatRows::hottest(busy),
        })
    }

    /// A VM's vCPUs, or a process's threads.
    fn waiting_tracks(&self, group: &Group) -> Vec<usize> {
        let mut tracks = group.tracks.clone();
        if group.kind == GroupKind::Vm {
            tracks.retain(|&track| {
                let task = self.layout.tracks[track].task.as_ref();
                task.is_some_and(|task| task.kind == TaskKind::Vcpu)
            });
        }
        tracks
    }

    /// `None` if none of the tracks has a layer of that kind, or the range is empty.
    fn heat_row(
        &self,
        label: &str,
        tracks: &[usize],
        kind: Kind,
        range: &Range<Ticks>,
    ) -> Result<Option<HeatRow>> {
        let mut columns = Columns::new(kind, range);
        let mut layers = 0.0;
        for &track in tracks {
            if let Some(layer) = self.layout.layer(track, kind).filter(|_| !range.is_empty()) {
                columns.track = track;
                self.search(layer, range, &mut columns)?;
                layers += 1.0;
            }
        }
        if layers == 0.0 {
            return Ok(None);
        }
        let mut cells = Vec::new();
        for (index, column) in columns.all.iter().enumerate() {
            let times = columns.times(index);
            let share = column.ticks / layers / (times.end - times.start) as f32;
            cells.push(HeatCell { share, longest: column.longest });
        }
        let ticks: f32 = columns.all.iter().map(|column| column.ticks).sum();
        let share = ticks / layers / (range.end - range.start) as f32;
        Ok(Some(HeatRow { label: label.into(), track: tracks[0], share, cells }))
    }
}

impl HeatRows {
    fn hottest(mut rows: Vec<HeatRow>) -> Self {
        rows.sort_by(|a, b| b.share.total_cmp(&a.share));
        let left_out = rows.len().saturating_sub(MOST_ROWS);
        rows.truncate(MOST_ROWS);
        Self { rows, left_out }
    }
}

fn column_width(range: &Range<Ticks>) -> Ticks {
    range.end.saturating_sub(range.start).div_ceil(COLUMNS).max(1)
}

#[derive(Clone, Default)]
struct Column {
    ticks: f32,
    longest: Option<Wait>,
}

/// Adds up waits, in layers of states; or else work, in layers of holders.
struct Columns {
    kind: Kind,
    range: Range<Ticks>,
    width: Ticks,
    /// The track that is being searched.
    track: usize,
    all: Vec<Column>,
}

impl Columns {
    fn new(kind: Kind, range: &Range<Ticks>) -> Self {
        let width = column_width(range);
        let count = range.end.saturating_sub(range.start).div_ceil(width) as usize;
        Self { kind, range: range.clone(), width, track: 0, all: vec![Column::default(); count] }
    }

    fn index_at(&self, time: Ticks) -> usize {
        let index = time.saturating_sub(self.range.start) / self.width;
        (index as usize).min(self.all.len() - 1)
    }

    fn times(&self, index: usize) -> Range<Ticks> {
        let start = self.range.start + index as u64 * self.width;
        start..start.saturating_add(self.width).min(self.range.end)
    }

    fn is_wait(&self, key: u64) -> bool {
        self.kind == Kind::States && key & 7 == RunState::Runnable as u64
    }

    fn add(&mut self, index: usize, ticks: f32, span: &Span) {
        let wait = Wait { track: self.track, start: span.start, end: span.end };
        let is_wait = self.is_wait(span.key);
        let column = &mut self.all[index];
        column.ticks += ticks;
        if is_wait && column.longest.is_none_or(|it| it.end - it.start < wait.end - wait.start) {
            column.longest = Some(wait);
        }
    }
}

impl Visitor for Columns {
    fn summary(&mut self, summary: &Summary, shares: Option<&Shares>) -> bool {
        let index = self.index_at(summary.start);
        let times = self.times(index);
        let fits = times.start <= summary.start && summary.end <= times.end;
        let Some(shares) = shares.filter(|_| fits) else { return false };
        let ticks = match self.kind {
            Kind::States => shares.0[RunState::Runnable as usize].1,
            _ => summary.busy as f32 - shares.0[UNKNOWN as usize].1,
        };
        self.add(index, ticks, &summary.peak);
        true
    }

    fn span(&mut self, span: &Span) {
        let is_work = self.kind == Kind::Holders && span.key != UNKNOWN;
        if !is_work && !self.is_wait(span.key) {
            return;
        }
        for index in self.index_at(span.start)..=self.index_at(span.end) {
            let times = self.times(index);
            let ticks = span.end.min(times.end).saturating_sub(span.start.max(times.start));
            if ticks > 0 {
                self.add(index, ticks as f32, span);
            }
        }
    }
}
