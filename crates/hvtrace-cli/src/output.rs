//! Results on standard output, everything else on standard error.
//! Use these rather than `println!`, which panics when its reader has gone.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use hvtrace_model::{Diagnostic, Diagnostics, Severity};
use serde::Serialize;

use crate::render::{Style, escape};

/// The context for an error from [`Stdout`].
pub const CANNOT_WRITE: &str = "cannot write to standard output";

/// Relaxed everywhere: it guards no other data.
static PIPE_CLOSED: AtomicBool = AtomicBool::new(false);

/// Standard output without a buffer, for long results. Once its reader has gone, writes fail, and
/// the command's error becomes a quiet success.
pub struct Stdout(File);

impl Stdout {
    /// Bypasses the standard library's line buffer, which searches every write for a newline.
    pub fn new() -> io::Result<Self> {
        Ok(Self(io::stdout().as_fd().try_clone_to_owned()?.into()))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[io::IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.0.write_vectored(pieces).inspect_err(|error| {
            PIPE_CLOSED.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed);
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn pipe_closed() -> bool {
    PIPE_CLOSED.load(Ordering::Relaxed)
}

/// Writes a whole result. A closed pipe is no error, so the command keeps its exit status.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match Stdout::new().and_then(|mut out| out.write_all(text.as_ref())) {
        Err(_) if pipe_closed() => Ok(()),
        outcome => outcome.context(CANNOT_WRITE),
    }
}

/// Writes `value` as one JSON document.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// Writes the struct or map `result` as JSON, with a `diagnostics` key added.
pub fn print_json_with(result: &impl Serialize, diagnostics: &Diagnostics) -> Result<()> {
    print(json_with(result, &[diagnostics])?)
}

/// The text of [`print_json_with`], for any number of traces.
pub fn json_with(result: &impl Serialize, diagnostics: &[&Diagnostics]) -> io::Result<String> {
    #[derive(Serialize)]
    struct Document<T> {
        #[serde(flatten)]
        result: T,
        diagnostics: Vec<Diagnostic>,
    }
    let diagnostics = diagnostics.iter().flat_map(|of_trace| of_trace.all()).collect();
    Ok(serde_json::to_string_pretty(&Document { result, diagnostics })? + "\n")
}

/// Tells each diagnostic on standard error.
pub fn report(diagnostics: &Diagnostics) {
    for diagnostic in diagnostics.all() {
        let text = escape(&diagnostic.to_string()).into_owned();
        if diagnostic.severity == Severity::Note { note(text) } else { warning(text) }
    }
}

/// Says why the command failed.
pub fn error(message: impl Display) {
    tell("error:", Style::Bad, &message);
}

/// Says that the result may not be what was wanted.
pub fn warning(message: impl Display) {
    tell("warning:", Style::Warning, &message);
}

/// Says something worth knowing.
pub fn note(message: impl Display) {
    tell("note:", Style::Strong, &message);
}

fn tell(label: &str, style: Style, message: &dyn Display) {
    // Messages quote file names and text from traces.
    let lines: Vec<_> = message.to_string().lines().map(|line| escape(line).into_owned()).collect();
    let label = style.paint(label, takes_colour(&io::stderr()));
    crate::progress::suspend(|| {
        // There is nowhere left to report a failure to write here.
        let _ = writeln!(io::stderr().lock(), "{label} {}", lines.join("\n"));
    });
}

/// Whether `stream` is a terminal that understands escape sequences.
pub fn is_smart_terminal(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Whether to colour what goes to `stream`.
pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    is_smart_terminal(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
