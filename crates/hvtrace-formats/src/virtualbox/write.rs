//! Writes a trace as a log: VirtualBox's own events as they were, and any others by their meaning.

use std::io::{self, Write};

use foldhash::HashMap;
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Entry, Field, Kind, Mark, Origin, Topic, Trace};

use super::catalog::{Catalog, Descriptor};
use super::dbgf::Known;
use super::encode::{Datum, Encoder};
use super::{DIALECT, Grouping, number, translate};

/// Writes the entries that `accepts` takes as a log that VirtualBox's reader accepts.
///
/// A trace that came from one log keeps all its descriptors and events. Of any other, what devices
/// did is written as the DBGF tracer's events, and the rest is left out with a note.
pub fn write(
    trace: &Trace,
    out: &mut dyn Write,
    accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
) -> io::Result<()> {
    match trace.sources() {
        [source] if source.dialect == DIALECT.name => {
            let catalog = serde_json::from_str(&source.native);
            let catalog =
                catalog.map_err(|_| io::Error::other("the log's descriptors are damaged"))?;
            copy(trace, &catalog, out, accepts)
        }
        _ if trace.how_to_enable(Topic::Devices).is_some() => translate::write(trace, out, accepts),
        _ => Err(io::Error::other("a VirtualBox log holds device events, and the trace has none")),
    }
}

/// A descriptor of the old log in the new one.
struct Copied {
    number: u32,
    fields: Vec<Field>,
    is_loss: bool,
}

struct Copier<'a> {
    catalog: &'a Catalog,
    log: Encoder<'a>,
    copied: HashMap<u32, Copied>,
    /// How many of the catalog's descriptors have been written.
    declared: usize,
}

impl Copier<'_> {
    /// Writes descriptors for as long as they are `due`, so that each stays where it was.
    fn declare(&mut self, due: impl Fn(&Self, &Descriptor) -> bool) -> io::Result<()> {
        let (catalog, ours) = (self.catalog, Known::Lost.descriptor());
        while let Some(descriptor) =
            catalog.descriptors.get(self.declared).filter(|it| due(self, it))
        {
            let codes = |it: &Descriptor| it.items.iter().map(|item| item.code).collect::<Vec<_>>();
            let is_loss = descriptor.id == ours.id && codes(descriptor) == codes(&ours);
            let number = if is_loss {
                self.log.number_of(Known::Lost)?
            } else {
                self.log.declare(descriptor)?
            };
            self.copied.insert(
                descriptor.number,
                Copied { number, fields: catalog.fields(descriptor), is_loss },
            );
            self.declared += 1;
        }
        Ok(())
    }
}

fn copy(
    trace: &Trace,
    catalog: &Catalog,
    out: &mut dyn Write,
    mut accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
) -> io::Result<()> {
    let log = Encoder::new(out, &catalog.description, catalog.start)?;
    let mut copier = Copier { catalog, log, copied: HashMap::default(), declared: 0 };
    let (mut entries, mut lost, big_endian) = (trace.entries(), None, catalog.big_endian);
    while let Some((origin, entry)) = entries.next() {
        let event = match entry {
            _ if !accepts(origin, &entry) => continue,
            Entry::Event(event) => event,
            // The log's events show an overrun themselves, but new sequence numbers hide a gap.
            Entry::Mark(_, Mark::Lost(count @ Some(_)) | Mark::LostBefore(count @ Some(_))) => {
                lost = count;
                continue;
            }
            Entry::Mark(..) => continue,
        };
        copier.declare(|so_far, next| {
            next.after < event.seq || !so_far.copied.contains_key(&event.id)
        })?;
        let damaged =
            || io::Error::other(format!("event {} does not fit its descriptor", event.seq));
        let Copied { number: id, fields, is_loss } =
            copier.copied.get(&event.id).ok_or_else(damaged)?;
        if lost.is_some() && !is_loss {
            copier.log.loss(event.time, lost)?;
        }
        lost = None;
        let datum = |field: &Field| {
            let bytes = field.bytes(event.payload, big_endian)?;
            Some(if field.kind == Kind::Bytes {
                Datum::Raw(bytes)
            } else {
                Datum::Number(number(bytes, big_endian))
            })
        };
        let data: Vec<_> = fields.iter().map(datum).collect::<Option<_>>().ok_or_else(damaged)?;
        let grouping = Grouping::of(event.payload, big_endian).ok_or_else(damaged)?;
        copier.log.event(*id, event.time, grouping, &data)?;
    }
    copier.declare(|_, _| true)?;
    copier.log.finish()
}
