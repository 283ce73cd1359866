//! Chrome's trace events: a group is a process, and a track is a thread.

use std::fmt::{self, Display};
use std::io::{self, Write};

use serde_json::json;

use super::{Canvas, Point};
use crate::rows::Fields;

/// Nanoseconds as microseconds, with no rounding.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

pub struct Chrome<W> {
    out: W,
    separator: &'static str,
}

impl<W: Write> Chrome<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, separator: "\n" })
    }

    /// `rest` is the remaining members of the object.
    fn event(
        &mut self,
        phase: char,
        at: Point,
        name: &str,
        rest: fmt::Arguments<'_>,
    ) -> io::Result<()> {
        let (separator, name, ts) =
            (std::mem::replace(&mut self.separator, ",\n"), json!(name), Micros(at.ns));
        let Point { group, track, .. } = at;
        write!(
            self.out,
            r#"{separator}{{"ph":"{phase}","pid":{group},"tid":{track},"ts":{ts},"name":{name},{rest}}}"#
        )
    }

    fn name(&mut self, what: &str, group: u64, track: u64, name: &str) -> io::Result<()> {
        self.event(
            'M',
            Point { group, track, ns: 0 },
            what,
            format_args!(r#""args":{}"#, json!({ "name": name })),
        )
    }
}

impl<W: Write> Canvas for Chrome<W> {
    fn group(&mut self, id: u64, name: &str) -> io::Result<()> {
        self.name("process_name", id, id, name)
    }

    fn track(&mut self, id: u64, group: u64, name: &str, is_counter: bool) -> io::Result<()> {
        if is_counter { Ok(()) } else { self.name("thread_name", group, id, name) }
    }

    fn slice(
        &mut self,
        start: Point,
        end_ns: u64,
        category: &str,
        name: &str,
        ticks: u64,
    ) -> io::Result<()> {
        let duration = Micros(end_ns - start.ns);
        self.event(
            'X',
            start,
            name,
            format_args!(r#""cat":"{category}","dur":{duration},"args":{{"ticks":{ticks}}}"#),
        )
    }

    fn instant(
        &mut self,
        at: Point,
        category: &str,
        name: &str,
        fields: Option<Fields<'_>>,
    ) -> io::Result<()> {
        let fields = fields.map_or(Ok("{}".into()), |fields| serde_json::to_string(&fields))?;
        self.event('i', at, name, format_args!(r#""cat":"{category}","s":"t","args":{fields}"#))
    }

    fn counter(&mut self, at: Point, name: &str, value: i64) -> io::Result<()> {
        self.event('C', at, name, format_args!(r#""args":{{"value":{value}}}"#))
    }

    fn flow(&mut self, id: u64, name: &str, from: Point, to: Point) -> io::Result<()> {
        // An arrow joins two slices, so each end is an empty one.
        [(from, "flow_out"), (to, "flow_in")].into_iter().try_for_each(|(at, end)| {
            self.event(
                'X',
                at,
                name,
                format_args!(r#""cat":"flow","dur":0,"bind_id":"{id:#x}","{end}":true"#),
            )
        })
    }

    fn finish(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }
}
