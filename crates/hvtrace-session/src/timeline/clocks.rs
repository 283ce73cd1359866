//! Relates one file's clock to another's, by their readings or by the user's offset.

use std::time::Duration;

use hvtrace_model::{Clock, ClockMap};

use super::file::SurveyedFile;
use crate::error::Unplaced;
use crate::files::Offset;

/// From the ticks of `file` to those of `first`.
pub(super) fn relate(file: &SurveyedFile, first: &SurveyedFile) -> Result<ClockMap, Unplaced> {
    let from = &file.trace.clock;
    let to = &first.trace.clock;
    let distance = match file.offset {
        Offset::Auto => return ClockMap::between(from, to).map_err(Unplaced::UnrelatedClocks),
        Offset::Same if from.rate_agrees_with(to) => return Ok(ClockMap::default()),
        Offset::Same => return Err(Unplaced::RatesDiffer),
        Offset::After(distance) => ticks(distance, to)?,
        Offset::Before(distance) => -ticks(distance, to)?,
    };
    let rates = match (from.hz, to.hz) {
        (Some(from), Some(to)) => (from, to),
        // Neither file states a rate, so they are taken to have the same.
        _ if [from, to].iter().all(|clock| clock.hz.is_none() || clock.is_rate_inferred) => (1, 1),
        _ => return Err(Unplaced::UnknownRate),
    };
    let start = i128::from(first.start().unwrap_or(0)) + distance;
    Ok(ClockMap::pinned(file.start().unwrap_or(0), start, rates))
}

fn ticks(distance: Duration, clock: &Clock) -> Result<i128, Unplaced> {
    if distance.is_zero() {
        return Ok(0);
    }
    clock.ticks(distance).map(i128::from).ok_or(Unplaced::UnknownRate)
}
