//! A line for each event or loss.

use std::io::{self, BufWriter, Write};

use hvtrace_model::{Selector, Ticks, Trace};
use serde::Serialize;
use serde_json::json;

use crate::rows::{self, Fields, LOST, Row};

#[derive(Serialize)]
struct Line<'a> {
    time: Ticks,
    cpu: u32,
    source: &'a str,
    seq: u64,
    name: &'a str,
    id: u32,
    fields: Fields<'a>,
}

/// Writes `{time, cpu, source, seq, name, id, fields}` for each event, and `{time, cpu, source,
/// mark: "lost", count}` for each loss.
pub fn jsonl(trace: &Trace, selector: &Selector, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    rows::for_each(trace, selector, |origin, time, row| {
        let (cpu, source) = (origin.cpu, &*trace.sources()[origin.source].name);
        match row {
            Row::Event { seq, fields } => {
                let (name, id) = (&*fields.event.name, fields.event.id);
                serde_json::to_writer(&mut out, &Line { time, cpu, source, seq, name, id, fields })?
            }
            Row::Lost(count) => {
                let line = json!({ "time": time, "cpu": cpu, "source": source, "mark": "lost", "count": count });
                serde_json::to_writer(&mut out, &line)?
            }
        }
        out.write_all(b"\n")
    })?;
    out.flush()
}

/// Writes the columns `time,cpu,source,seq,name,fields`, the last as JSON. A loss is a row called
/// `(lost)`, with no `seq`.
pub fn csv(trace: &Trace, selector: &Selector, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    writeln!(out, "time,cpu,source,seq,name,fields")?;
    rows::for_each(trace, selector, |origin, time, row| {
        let (seq, name, fields) = match row {
            Row::Event { seq, fields } => {
                (seq.to_string(), &*fields.event.name, serde_json::to_string(&fields)?)
            }
            Row::Lost(count) => (String::new(), LOST, json!({ "count": count }).to_string()),
        };
        let source = cell(&trace.sources()[origin.source].name);
        writeln!(out, "{time},{},{source},{seq},{},{}", origin.cpu, cell(name), cell(&fields))
    })?;
    out.flush()
}

/// Text that a spreadsheet takes neither for a formula nor for several cells.
fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let text = text.replace(char::is_control, "\u{fffd}");
    match text.contains([',', ';', '"']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}

#[cfg(test)]
mod tests {
    use super::cell;

    #[test]
    fn text_stays_text_in_one_cell() {
        assert_eq!(
            ["a", " =1+1", "@x,\"y\"", "a\nb"].map(cell),
            ["a", "' =1+1", "\"'@x,\"\"y\"\"\"", "a\u{fffd}b"]
        );
    }
}
