//! A trace as QNX's `traceprinter` lists it. Other sources' events get the same form.

mod arguments;
mod prefix;

use std::fmt::Write as _;
use std::io::{self, Write};

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Entry, EventType, Mark, Source, Trace, TypeCache};

pub use prefix::Prefix;

use super::events::Names;
use super::header;
use super::slot::Words;
use super::source::Target;
use arguments::{Form, printable};
use prefix::Line;

/// How to list a trace.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Long events stay on one line.
    pub one_line: bool,
    /// Each event's words are shown too.
    pub raw_words: bool,
    /// What starts each event, if not what the trace's release of QNX would print.
    pub prefix: Option<Prefix>,
}

impl Listing {
    /// Writes the whole of `trace`.
    pub fn write(&self, trace: &Trace, mut out: impl Write) -> io::Result<()> {
        let mut text = heading(trace);
        let is_qnx = |source: &Source| source.dialect == super::DIALECT.name;
        let qnx = |source| {
            is_qnx(source).then(|| Target::of(source)).map(|it| (it, Names::new(it.release)))
        };
        let dialects: Vec<_> = trace.sources().iter().map(qnx).collect();
        let old = matches!(dialects[..], [Some((Target { release: ..7, .. }, _))]);
        let prefix = self.prefix.clone().unwrap_or_else(|| Prefix::usual(old));
        let old = old && self.prefix.is_none();
        let (start, mut number) = (trace.first_time().unwrap_or(0), 0);
        let (mut entries, mut forms) = (trace.entries(), TypeCache::default());

        while let Some((origin, entry)) = entries.next() {
            let event = match entry {
                Entry::Event(event) => event,
                Entry::Mark(_, Mark::Lost(count) | Mark::LostBefore(count)) => {
                    let count = count.map_or("some".into(), |count| count.to_string());
                    _ = writeln!(text, "TRACEPARSER: CPU:{:02} lost {count} events", origin.cpu);
                    continue;
                }
                Entry::Mark(..) => continue,
            };
            let form = forms.get(trace.sources(), origin.source, &event, |_, kind: &EventType| {
                match &dialects[origin.source] {
                    Some((_, names)) => Form::of_qnx(names, &event, old),
                    None => Form::of_other(kind),
                }
            });
            let big_endian = trace.sources()[origin.source].schema.big_endian;
            let words = Words { bytes: event.payload, big_endian };
            let elapsed = u128::from(event.time.saturating_sub(start));
            let line = Line {
                cycles: if old { event.time & 0xffff_ffff } else { event.time },
                cpu: origin.cpu,
                number,
                microseconds: trace.clock.hz.map(|hz| elapsed * 1_000_000 / u128::from(hz.max(1))),
                class: &form.class,
                name: &form.name(words),
            };
            prefix.write(&line, &mut text);
            form.write(words, self, &mut text);
            number += 1;
            if text.len() >= 1 << 16 {
                out.write_all(text.as_bytes())?;
                text.clear();
            }
        }
        out.write_all(text.as_bytes())?;
        out.flush()
    }
}

fn heading(trace: &Trace) -> String {
    let of_source = |source: &Source| match source.dialect == super::DIALECT.name {
        true => header::pairs(&source.native),
        false => source
            .properties
            .iter()
            .map(|(key, value)| (key.to_uppercase(), value.clone()))
            .collect(),
    };
    let mut pairs: Vec<_> = trace.sources().iter().flat_map(of_source).collect();
    if pairs.iter().all(|pair| pair.0 != "CYCLES_PER_SEC") {
        pairs.extend(trace.clock.hz.map(|hz| ("CYCLES_PER_SEC".into(), hz.to_string())));
    }
    let mut text = String::from("TRACEPRINTER version 1.02\nTRACEPARSER LIBRARY version 1.02\n");
    text += " -- HEADER FILE INFORMATION -- \n";
    for (key, value) in pairs {
        let key = header::PREFIX.to_owned() + &printable(key.as_bytes());
        _ = writeln!(text, "{key:>22}:: {}", printable(value.as_bytes()));
    }
    text + " -- KERNEL EVENTS -- \n"
}
