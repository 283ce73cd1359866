//! Where events are missing, and how many.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use hvtrace_model::{Batch, Entry, Mark, Ticks};
use serde::Serialize;

use crate::bookmarks::Bookmarks;
use crate::error::Result;
use crate::index::{Index, Kind};

/// Each listed gap costs a short read of its CPU's records.
const LISTED: usize = 50;

/// The gaps that touch a range.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Gaps {
    count: u64,
    /// Their time within the range, summed over the CPUs.
    ticks: Ticks,
    /// The longest first.
    longest: Vec<Gap>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Gap {
    track: usize,
    start: Ticks,
    end: Ticks,
    /// `null` if the trace does not say, as when events were switched off.
    lost: Option<u64>,
}

impl Gaps {
    pub fn find(index: &Index, bookmarks: &Bookmarks, range: &Range<Ticks>) -> Result<Self> {
        let layout = &index.layout;
        let mut gaps = Self { count: 0, ticks: 0, longest: Vec::new() };
        // The shortest is on top, to be dropped first.
        let mut longest = BinaryHeap::new();
        for track in 0..layout.tracks.len() {
            let Some(layer) = layout.layer(track, Kind::Gaps) else { continue };
            index.for_each_span(layer, range, |gap| {
                let inside = gap.end.min(range.end).saturating_sub(gap.start.max(range.start));
                gaps.count += 1;
                gaps.ticks = gaps.ticks.saturating_add(inside);
                longest.push((Reverse(gap.end - gap.start), gap.start, track));
                if longest.len() > LISTED {
                    longest.pop();
                }
            })?;
        }
        for (Reverse(length), start, track) in longest.into_sorted_vec() {
            let end = start + length;
            // The first tracks are the lanes.
            let lost = count_lost(bookmarks, track, layout.time(start), layout.time(end));
            gaps.longest.push(Gap { track, start, end, lost });
        }
        Ok(gaps)
    }
}

/// Adds up the losses that a lane reports in the gap from `start` to `end`.
fn count_lost(bookmarks: &Bookmarks, lane: usize, start: Ticks, end: Ticks) -> Option<u64> {
    let trace = bookmarks.from(start);
    let mut lost = None;
    let mut batch = Batch::default();
    for origin in trace.origins().iter().filter(|origin| origin.lane == lane) {
        let mut reader = trace.tracks()[origin.track].reader();
        while reader.read(&mut batch) {
            for entry in batch.iter() {
                // A loss is reported when it ends, so one at `start` belongs to the gap before.
                if let Entry::Mark(time, Mark::Lost(Some(count))) = entry
                    && (time == end || (start < time && time < end))
                {
                    lost = Some(count.saturating_add(lost.unwrap_or(0)));
                }
            }
            if reader.tally().last > end {
                break;
            }
        }
    }
    lost
}
