//! Perfetto's track events. The messages have the few fields that we write, under Perfetto's numbers.

use std::io::{self, Write};

use hvtrace_model::{Value, hex};
use prost::Message;

use super::{Canvas, Point};
use crate::rows::Fields;

/// The field of `Trace` that holds its packets.
const PACKET: u32 = 1;

// The values of `TrackEvent::kind`.
const SLICE_BEGIN: u32 = 1;
const SLICE_END: u32 = 2;
const INSTANT: u32 = 3;
const COUNTER: u32 = 4;

#[derive(Message)]
struct Packet {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    sequence: u32,
    #[prost(message, optional, tag = "11")]
    event: Option<TrackEvent>,
    #[prost(message, optional, tag = "60")]
    track: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, tag = "5")]
    parent: u64,
    #[prost(message, optional, tag = "8")]
    counter: Option<()>,
    /// 1 puts its children in the order of their names.
    #[prost(uint32, tag = "11")]
    child_ordering: u32,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    annotations: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    kind: u32,
    #[prost(uint64, tag = "11")]
    track: u64,
    #[prost(string, tag = "22")]
    category: String,
    #[prost(string, tag = "23")]
    name: String,
    #[prost(int64, optional, tag = "30")]
    counter: Option<i64>,
    #[prost(fixed64, optional, tag = "47")]
    flow: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    ending_flow: Option<u64>,
}

#[derive(Message)]
struct Annotation {
    #[prost(bool, optional, tag = "2")]
    flag: Option<bool>,
    #[prost(uint64, optional, tag = "3")]
    unsigned: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    signed: Option<i64>,
    #[prost(double, optional, tag = "5")]
    float: Option<f64>,
    #[prost(string, optional, tag = "6")]
    text: Option<String>,
    #[prost(uint64, optional, tag = "7")]
    pointer: Option<u64>,
    #[prost(string, tag = "10")]
    name: String,
    #[prost(message, repeated, tag = "12")]
    items: Vec<Annotation>,
}

fn annotation(name: &str, value: Value<'_>) -> Annotation {
    let mut it = Annotation { name: name.into(), ..Annotation::default() };
    match value {
        Value::Unsigned(n) | Value::Enum(n, None) => it.unsigned = Some(n),
        Value::Signed(n) => it.signed = Some(n),
        Value::Hex(n) => it.pointer = Some(n),
        Value::Bool(on) => it.flag = Some(on),
        Value::Float(x) => it.float = Some(x),
        Value::Enum(_, Some(label)) => it.text = Some(label.into()),
        Value::Text(text) => it.text = Some(String::from_utf8_lossy(text).into()),
        Value::Bytes(bytes) => it.text = Some(hex(bytes)),
        Value::Array(items) => it.items = items.map(|item| annotation("", item)).collect(),
    }
    it
}

fn named(kind: u32, category: &str, name: &str) -> TrackEvent {
    TrackEvent { kind, category: category.into(), name: name.into(), ..TrackEvent::default() }
}

pub struct Perfetto<W> {
    out: W,
    encoded: Vec<u8>,
}

impl<W: Write> Perfetto<W> {
    pub fn new(out: W) -> Self {
        Self { out, encoded: Vec::new() }
    }

    fn packet(&mut self, packet: Packet) -> io::Result<()> {
        self.encoded.clear();
        prost::encoding::message::encode(
            PACKET,
            &Packet { sequence: 1, ..packet },
            &mut self.encoded,
        );
        self.out.write_all(&self.encoded)
    }

    fn declare(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.packet(Packet { track: Some(track), ..Packet::default() })
    }

    fn event(&mut self, at: Point, event: TrackEvent) -> io::Result<()> {
        let event = Some(TrackEvent { track: at.track, ..event });
        self.packet(Packet { timestamp: Some(at.ns), event, ..Packet::default() })
    }
}

impl<W: Write> Canvas for Perfetto<W> {
    fn group(&mut self, uuid: u64, name: &str) -> io::Result<()> {
        self.declare(TrackDescriptor {
            uuid,
            name: name.into(),
            child_ordering: 1,
            ..Default::default()
        })
    }

    fn track(&mut self, uuid: u64, parent: u64, name: &str, is_counter: bool) -> io::Result<()> {
        let counter = is_counter.then_some(());
        self.declare(TrackDescriptor {
            uuid,
            name: name.into(),
            parent,
            counter,
            child_ordering: 0,
        })
    }

    fn slice(
        &mut self,
        start: Point,
        end_ns: u64,
        category: &str,
        name: &str,
        ticks: u64,
    ) -> io::Result<()> {
        let annotations = vec![annotation("ticks", Value::Unsigned(ticks))];
        self.event(start, TrackEvent { annotations, ..named(SLICE_BEGIN, category, name) })?;
        self.event(Point { ns: end_ns, ..start }, named(SLICE_END, "", ""))
    }

    fn instant(
        &mut self,
        at: Point,
        category: &str,
        name: &str,
        fields: Option<Fields<'_>>,
    ) -> io::Result<()> {
        let fields = fields.into_iter().flat_map(Fields::iter);
        let annotations = fields.map(|(name, value)| annotation(name, value)).collect();
        self.event(at, TrackEvent { annotations, ..named(INSTANT, category, name) })
    }

    fn counter(&mut self, at: Point, _: &str, value: i64) -> io::Result<()> {
        self.event(at, TrackEvent { counter: Some(value), ..named(COUNTER, "", "") })
    }

    fn flow(&mut self, id: u64, name: &str, from: Point, to: Point) -> io::Result<()> {
        self.event(from, TrackEvent { flow: Some(id), ..named(INSTANT, "flow", name) })?;
        self.event(to, TrackEvent { ending_flow: Some(id), ..named(INSTANT, "flow", name) })
    }

    fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}
