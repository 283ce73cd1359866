//! What the subscriber calls.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hvtrace::Sink;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use crate::entered;
use crate::events::{self, ev, is_on};
use crate::text::{CUT, Texts};

/// Logs spans and events to `S`, each on the thread and at the time that it happens.
///
/// A span is logged each time it is entered, so a future's shows once for each poll.
#[derive(Debug)]
pub struct Layer<S> {
    sink: S,
    /// The levels that the subscriber's other layers get whatever the mask says.
    ungated: LevelFilter,
    /// Tells its spans from those of another layer on the same thread.
    number: u64,
}

/// The fields that a span was made with.
struct Fields {
    text: Box<str>,
    is_cut: bool,
}

impl<S: Sink> Layer<S> {
    /// A layer for a sink whose pool has [`SCHEMA`](crate::SCHEMA): a `&'static Provider`, or the
    /// `Tracer` of `hvtrace-device`.
    pub fn new(sink: S) -> Self {
        /// It orders nothing: it only gives out numbers.
        static LAYERS: AtomicU64 = AtomicU64::new(0);
        Self { sink, ungated: LevelFilter::TRACE, number: LAYERS.fetch_add(1, Relaxed) }
    }

    /// Makes what the mask has off nearly free, by switching it off for the whole subscriber: no
    /// field is evaluated and no span is made. Levels up to `others` are exempt, so give the most
    /// verbose level that another layer needs, or [`LevelFilter::OFF`] if there is none.
    #[must_use]
    pub fn gate(self, others: LevelFilter) -> Self {
        Self { ungated: others, ..self }
    }

    fn enter<'a>(&self, span: &SpanRef<'a, impl LookupSpan<'a>>) {
        let (id, of) = (span.id().into_u64(), span.metadata());
        if !is_on(&self.sink, of) || !entered::push((self.number, id), of.name()) {
            return;
        }
        let (parent, extensions) = (number(span.parent()), span.extensions());
        let (fields, is_cut) = match extensions.get::<Fields>() {
            Some(fields) => (&*fields.text, fields.is_cut),
            None if of.fields().is_empty() => ("", false),
            // It was made while its level was off.
            None => (CUT, true),
        };
        events::enter(&self.sink, of, id, parent, fields, is_cut);
    }
}

fn number<'a>(span: Option<SpanRef<'a, impl LookupSpan<'a>>>) -> u64 {
    span.map_or(0, |span| span.id().into_u64())
}

impl<S, R> tracing_subscriber::Layer<R> for Layer<S>
where
    S: Sink + 'static,
    R: Subscriber + for<'a> LookupSpan<'a>,
{
    /// The answer is cached, so it must not depend on the mask.
    fn register_callsite(&self, of: &'static Metadata<'static>) -> Interest {
        if *of.level() <= self.ungated { Interest::always() } else { Interest::sometimes() }
    }

    fn enabled(&self, of: &Metadata<'_>, _: Context<'_, R>) -> bool {
        *of.level() <= self.ungated || is_on(&self.sink, of)
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, R>) {
        let of = attributes.metadata();
        if !of.fields().is_empty()
            && is_on(&self.sink, of)
            && let Some(span) = context.span(id)
        {
            let fields = Texts::with(false, |texts| {
                attributes.record(texts);
                Fields { text: texts.fields.text.as_str().into(), is_cut: texts.fields.is_cut }
            });
            // A second layer of this kind has stored the same.
            span.extensions_mut().replace(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, R>) {
        if let Some(of) = context.metadata(id).filter(|of| is_on(&self.sink, of)) {
            Texts::with(false, |texts| {
                values.record(texts);
                let (fields, is_cut) = (&texts.fields.text, texts.fields.is_cut);
                ev::span_record::write(&self.sink, None, of.name(), fields, id.into_u64(), is_cut);
            });
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, R>) {
        context.span(id).inspect(|span| self.enter(span));
    }

    /// No switch is tested: an exit is logged exactly if its entry was.
    fn on_exit(&self, id: &Id, context: Context<'_, R>) {
        let exit = |span, name| ev::span_exit::write(&self.sink, None, name, span);
        // Guards may be dropped in any order, but a timeline's spans nest. So those inside this
        // one end with it, and begin again.
        for inner in entered::unwind((self.number, id.into_u64()), exit) {
            context.span(&Id::from_u64(inner)).inspect(|span| self.enter(span));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, R>) {
        let of = event.metadata();
        if !is_on(&self.sink, of) {
            return;
        }
        Texts::with(true, |texts| {
            event.record(texts);
            let Texts { message, target, fields, .. } = texts;
            let is_cut = message.is_cut || fields.is_cut;
            let texts =
                [(&message.text, of.name()), (&target.text, of.target()), (&fields.text, "")];
            let texts = texts.map(|(text, default)| if text.is_empty() { default } else { text });
            events::event(&self.sink, of.level(), number(context.event_span(event)), texts, is_cut);
        });
    }
}
