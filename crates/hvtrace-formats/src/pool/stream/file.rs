//! A stream that a terminal program or an emulator has saved to a file.

use hvtrace_model::Trace;

use super::{Arrival, Progress, Receiver};
use crate::pool::rings::{self, RingCopy};
use crate::{Input, Result};

const BLOCK_BYTES: usize = 64 << 10;
/// A file is no stream if it has no frame in this many bytes, which leaves room for a boot log.
const SEARCH_BYTES: u64 = 4 << 20;

/// Reads the stream from byte `start`, or returns `None` if there is none.
pub fn open(input: &Input, start: u64) -> Option<Result<Trace>> {
    let mut receiver = Receiver::default();
    let mut copies: Vec<RingCopy> = Vec::new();
    let mut block = Vec::new();
    for at in (start..input.len()).step_by(BLOCK_BYTES) {
        let is_hopeless = !receiver.has_frames() && at - start >= SEARCH_BYTES;
        if is_hopeless || matches!(receiver.progress(), Progress::Restarted(_)) {
            break;
        }
        input.read_into(at, BLOCK_BYTES, &mut block);
        receiver.push(&block);
        let rings = receiver.pool().map_or(0, |pool| pool.header().geometry.rings);
        copies.extend((copies.len() as u32..rings).map(RingCopy::new));
        for arrival in receiver.take_arrivals() {
            if let Arrival::Piece(made) = arrival {
                copies[made.piece().ring as usize].push(&made.piece());
            }
        }
    }
    let Some((pool, catalog)) = receiver.pool().zip(receiver.catalog()) else {
        let cause = "it holds frames of a stream, but not the whole description of its pool; \
                     capture it for longer";
        return receiver.has_frames().then(|| Err(input.invalid(cause)));
    };

    let log = input.diagnostics();
    if let missing @ 1.. = receiver.missing_frames() {
        log.note("lost_frames", || {
            format!(
                "{missing} frame(s) were lost or garbled on the line; their events count as lost"
            )
        });
    }
    if let Progress::Restarted(at) = receiver.progress() {
        log.note("stream_restarted", || {
            format!("the producer restarted; read its next run as {}@{}", input.name(), start + at)
        });
    }
    let mut trace = input.new_trace(crate::pool::FORMAT.name);
    rings::add_to_trace(&pool, catalog, copies, log, &mut trace);
    Some(Ok(trace))
}
