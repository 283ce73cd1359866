//! Refuses a file whose frames would unpack to more than its size allows, before any is unpacked.

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_model::Source;

use super::PACKED;
use super::catalog::{Catalog, TrackFrames};
use super::packed::MAX_ROWS;
use crate::input::Cost;
use crate::{Input, Result};

/// What a reader keeps for a track, as the bytes of a frame that would take as much once decoded.
const TRACK_BYTES: u64 = 512;

pub(super) fn check_metadata(input: &Input, catalog: &Catalog) -> Result<()> {
    let sizes = catalog.metadata.values().map(|copies| copies.iter().map(|it| it.1.plain_bytes));
    let at_once = sizes.map(|sizes| u64::from(sizes.max().unwrap_or(0))).sum();
    input.afford(at_once, Cost::Parsed)
}

pub(super) fn check_chunks(
    input: &Input,
    sources: &BTreeMap<u16, Arc<Source>>,
    tracks: &[Arc<TrackFrames>],
) -> Result<()> {
    // Each meaning of an event makes an activity, and the budget reckons with two or three.
    let weight =
        |source: &Source| source.schema.iter().map(|it| it.meanings.len() as u64 / 2).max();
    let weights: BTreeMap<_, _> = sources.iter().map(|(number, it)| (number, weight(it))).collect();
    let (mut unpacked, mut at_once, mut heaviest) = (0u64, 0u64, 0);
    for track in tracks {
        let sizes = track.chunks.iter().map(|chunk| u64::from(chunk.plain_bytes));
        let largest = sizes.clone().max().unwrap_or(0);
        // A packed row takes two bytes or more, and any other record four. Payloads are not copied.
        let decoded = match track.label.encoding() == PACKED.name.as_bytes() {
            true => largest.min(2 * MAX_ROWS as u64) + largest / 32,
            false => largest / 2,
        };
        let weight = weights[&track.label.source].unwrap_or(0).max(1);
        unpacked = unpacked.saturating_add(sizes.sum());
        at_once = at_once.saturating_add(TRACK_BYTES + decoded * weight);
        heaviest = heaviest.max(decoded * weight);
    }
    // A frame is decoded whole before it can be limited, so one alone may take only a quarter.
    input.afford(at_once.max(4 * heaviest), Cost::Parsed)?;
    input.afford(unpacked, Cost::Unpacked)
}
