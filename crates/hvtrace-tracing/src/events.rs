//! The events. Each level has its own, so that a mask or a switch can choose among them.

use hvtrace::Sink;
use hvtrace::field::{Hex, Str};
use tracing_core::{Level, Metadata};

/// The most that is kept of a span's name, or of a target.
const NAME_BYTES: usize = 128;
/// The most that is kept of a message, and of the other fields together.
pub const TEXT_BYTES: usize = 1024;

type Name = Str<NAME_BYTES>;
type Text = Str<TEXT_BYTES>;
/// A span's id in the subscriber, or 0 for none.
type Id = Hex<u64>;

hvtrace::events! {
    pub mod ev {
        first_id = 3136;
        groups { tracing = 52, tracing_debug = 53, tracing_trace = 54 }
        events {
            tracing: error_span(name: Name, target: Name, fields: Text, span: Id, parent: Id, cut: bool)
                => span_begin(name = name);
            tracing: error_event(message: Text, target: Name, fields: Text, span: Id, cut: bool)
                => marker(name = message);
            tracing: warn_span(name: Name, target: Name, fields: Text, span: Id, parent: Id, cut: bool)
                => span_begin(name = name);
            tracing: warn_event(message: Text, target: Name, fields: Text, span: Id, cut: bool)
                => marker(name = message);
            tracing: info_span(name: Name, target: Name, fields: Text, span: Id, parent: Id, cut: bool)
                => span_begin(name = name);
            tracing: info_event(message: Text, target: Name, fields: Text, span: Id, cut: bool)
                => marker(name = message);
            tracing_debug: debug_span(name: Name, target: Name, fields: Text, span: Id, parent: Id, cut: bool)
                => span_begin(name = name);
            tracing_debug: debug_event(message: Text, target: Name, fields: Text, span: Id, cut: bool)
                => marker(name = message);
            tracing_trace: trace_span(name: Name, target: Name, fields: Text, span: Id, parent: Id, cut: bool)
                => span_begin(name = name);
            tracing_trace: trace_event(message: Text, target: Name, fields: Text, span: Id, cut: bool)
                => marker(name = message);

            // These two go by the switch of their span.
            tracing: span_exit(name: Name, span: Id) => span_end();
            tracing: span_record(name: Name, fields: Text, span: Id, cut: bool);
        }
    }
}

/// Evaluates `$body` with `$event` as the module of the event for this level.
macro_rules! of_level {
    ($level:expr, span as $event:ident => $body:expr) => {
        of_level!($level, [error_span warn_span info_span debug_span trace_span] $event => $body)
    };
    ($level:expr, event as $event:ident => $body:expr) => {
        of_level!($level, [error_event warn_event info_event debug_event trace_event] $event => $body)
    };
    ($level:expr, [$error:ident $warn:ident $info:ident $debug:ident $trace:ident] $event:ident => $body:expr) => {
        match *$level {
            Level::ERROR => { use ev::$error as $event; $body }
            Level::WARN => { use ev::$warn as $event; $body }
            Level::INFO => { use ev::$info as $event; $body }
            Level::DEBUG => { use ev::$debug as $event; $body }
            Level::TRACE => { use ev::$trace as $event; $body }
        }
    };
}

/// Whether the switches of `sink` want this span or event.
#[inline]
pub fn is_on(sink: &impl Sink, of: &Metadata<'_>) -> bool {
    sink.is_on(match of.is_span() {
        true => of_level!(of.level(), span as it => it::ID),
        false => of_level!(of.level(), event as it => it::ID),
    })
}

/// A thread enters a span.
pub fn enter(sink: &impl Sink, of: &Metadata<'_>, span: u64, parent: u64, fields: &str, cut: bool) {
    let (name, target) = (of.name(), of.target());
    let cut = cut || name.len().max(target.len()) > NAME_BYTES;
    of_level!(of.level(), span as it => it::write(sink, None, name, target, fields, span, parent, cut));
}

/// An event happens, within `span`.
pub fn event(sink: &impl Sink, level: &Level, span: u64, texts: [&str; 3], cut: bool) {
    let [message, target, fields] = texts;
    let cut = cut || target.len() > NAME_BYTES || message.len() > TEXT_BYTES;
    of_level!(level, event as it => it::write(sink, None, message, target, fields, span, cut));
}
