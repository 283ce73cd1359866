//! Tracks with slices, arrows and counters, for the tools that draw them.
//!
//! The trace is read twice: for the names, which may come late; and for the slices and
//! events. Viewers sort what they load.

mod chrome;
mod perfetto;
mod slices;
mod tracks;

use std::io::{self, BufWriter, Write};

use hvtrace_engine::{note_unmatched_vms, replay_window, replay_with_entries};
use hvtrace_model::{Selector, Ticks, Trace, counted};

use crate::rows::{Fields, Row, Rows};
use slices::Slices;
use tracks::{Key, Tracks};

/// A track, and a time in nanoseconds since the trace's first event.
#[derive(Clone, Copy)]
struct Point {
    group: u64,
    track: u64,
    ns: u64,
}

/// A format's way of drawing. Groups and tracks share one numbering from 1, and are declared before
/// use. The slices of a track never overlap, and come in order.
trait Canvas {
    fn group(&mut self, id: u64, name: &str) -> io::Result<()>;
    fn track(&mut self, id: u64, group: u64, name: &str, is_counter: bool) -> io::Result<()>;
    /// `ticks` is the slice's exact figure, as `summary` adds it up.
    fn slice(
        &mut self,
        start: Point,
        end_ns: u64,
        category: &str,
        name: &str,
        ticks: u64,
    ) -> io::Result<()>;
    fn instant(
        &mut self,
        at: Point,
        category: &str,
        name: &str,
        fields: Option<Fields<'_>>,
    ) -> io::Result<()>;
    fn counter(&mut self, at: Point, name: &str, value: i64) -> io::Result<()>;
    fn flow(&mut self, id: u64, name: &str, from: Point, to: Point) -> io::Result<()>;
    fn finish(self) -> io::Result<()>;
}

/// Writes Perfetto's protobuf format.
pub fn perfetto(trace: &Trace, selector: &Selector, out: impl Write) -> io::Result<()> {
    draw(trace, selector, perfetto::Perfetto::new(BufWriter::with_capacity(64 << 10, out)))
}

/// Writes the same as Chrome's trace-event JSON.
pub fn chrome(trace: &Trace, selector: &Selector, out: impl Write) -> io::Result<()> {
    draw(trace, selector, chrome::Chrome::new(BufWriter::with_capacity(64 << 10, out))?)
}

fn draw(trace: &Trace, selector: &Selector, canvas: impl Canvas) -> io::Result<()> {
    let window = Selector { window: selector.window, ..Selector::default() };
    let names = replay_window(trace, &window, &mut ());
    let mut slices = Slices::new(Tracks::new(trace, selector, &names, canvas));
    let mut rows = Rows::new(trace);
    replay_with_entries(trace, selector, &mut slices, |slices, origin, entry| {
        if let Some(row) = rows.of(origin, entry) {
            slices.draw(|tracks| draw_row(tracks, origin.lane, entry.time(), row));
        }
    });
    note_unmatched_vms(trace, &selector.vms, &names);
    slices.finish()?.canvas.finish()
}

fn draw_row(
    tracks: &mut Tracks<'_, impl Canvas>,
    lane: usize,
    time: Ticks,
    row: Row<'_>,
) -> io::Result<()> {
    let at = tracks.point(Key::Events(lane), time)?;
    match row {
        Row::Event { fields, .. } => {
            tracks.canvas.instant(at, "event", &fields.event.name, Some(fields))
        }
        Row::Lost(count) => {
            let amount = count.map_or("some events".into(), |count| counted(count, "event"));
            tracks.canvas.instant(at, "lost", &format!("lost {amount}"), None)
        }
    }
}
