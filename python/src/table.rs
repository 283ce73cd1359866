//! A table behind Arrow's C stream. A thread reads the trace a little ahead of the consumer.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use hvtrace_export::arrow;
use hvtrace_model::{Diagnostics, Selector, Severity};
use hvtrace_session::{Session, Watch};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{TraceError, json};

/// How long a wait goes without a look for Ctrl-C.
pub const PATIENCE: Duration = Duration::from_millis(50);

pub struct Query {
    pub table: arrow::Table,
    pub session: Session,
    pub selector: Selector,
    /// The part of the trace's diagnostics that is about the file, not about this query.
    pub lasting: Diagnostics,
    /// Takes the diagnostics as JSON after the last batch, and warns or raises.
    pub complain: Py<PyAny>,
}

impl Query {
    fn end(&self) -> PyResult<()> {
        let lasting = self.lasting.all();
        let mut found = self.session.trace().diagnostics.all();
        found.retain(|it| it.severity != Severity::Note || !lasting.contains(it));
        if !found.is_empty() {
            let found = json(&found)?;
            Python::try_attach(|py| self.complain.call1(py, (found,)).map(drop)).transpose()?;
        }
        Ok(())
    }
}

#[pyclass(frozen, module = "hvtrace._native")]
pub struct Table(Arc<Query>);

impl Table {
    pub fn new(query: Query) -> Self {
        Self(Arc::new(query))
    }
}

#[pymethods]
impl Table {
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.0.table.schema());
        let schema = schema.map_err(|cause| TraceError::new_err(cause.to_string()))?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let stream = Stream {
            query: Arc::clone(&self.0),
            asker: thread::current().id(),
            watch: Watch::default(),
            batches: None,
            ended: false,
        };
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(stream)),
            c"arrow_array_stream",
        )
    }
}

/// A batch, or `None` after the last.
type Message = io::Result<Option<RecordBatch>>;

struct Stream {
    query: Arc<Query>,
    /// Any other thread is the consumer's own, and must not wait for the interpreter's lock.
    asker: ThreadId,
    watch: Watch,
    /// Reading starts at the first batch: some consumers open a stream only for its schema.
    batches: Option<Receiver<Message>>,
    ended: bool,
}

impl Stream {
    fn start(&self) -> io::Result<Receiver<Message>> {
        let table = self.query.table.clone();
        let session = self.query.session.clone();
        let selector = self.query.selector.clone();
        let watch = self.watch.clone();
        let (sender, receiver) = mpsc::sync_channel(1);
        thread::Builder::new().spawn(move || {
            let mut send =
                |batch| sender.send(Ok(Some(batch))).map_err(|_| io::ErrorKind::BrokenPipe.into());
            if let Ok(outcome) = session.ask(&watch, |it| table.read(it, &selector, &mut send)) {
                // Nobody may be listening any more.
                let _ = sender.send(outcome.map(|()| None));
            }
        })?;
        Ok(receiver)
    }

    fn receive(&mut self) -> Message {
        let batches = match self.batches.take() {
            Some(batches) => batches,
            None => self.start()?,
        };
        let batch = loop {
            if thread::current().id() == self.asker {
                Python::try_attach(|py| py.check_signals())
                    .transpose()
                    .map_err(io::Error::other)?;
            }
            match batches.recv_timeout(PATIENCE) {
                Ok(message) => break message?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(_) => return Err(io::Error::other("the reading thread failed")),
            }
        };
        match batch {
            Some(_) => self.batches = Some(batches),
            None => self.query.end().map_err(io::Error::other)?,
        }
        Ok(batch)
    }
}

impl Iterator for Stream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let outcome = self.receive();
        self.ended = !matches!(outcome, Ok(Some(_)));
        // The message becomes a C string.
        let failure =
            |cause: io::Error| ArrowError::IoError(cause.to_string().replace('\0', " "), cause);
        outcome.map_err(failure).transpose()
    }
}

impl RecordBatchReader for Stream {
    fn schema(&self) -> SchemaRef {
        self.query.table.schema()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.watch.cancel();
    }
}
