//! Opened files, and the questions that are asked of them.

use std::path::Path;
use std::sync::Arc;

use hvtrace_engine::{Cancelled, CheckpointsInMemory, Watch};
use hvtrace_formats::Input;
use hvtrace_model::{Diagnostics, Filter, FilterError, Selector, Trace};

use crate::cache::{Cache, CachedCheckpoints};
use crate::error::OpenError;
use crate::files::{Files, GuestFile};
use crate::guests::{self, Aligned, Alignment, OpenedGuest};
use crate::timeline::{self, OpenedFile};

/// One or more files as one trace. Clones share the files, and can be asked at the same time.
#[derive(Clone)]
pub struct Session {
    pub(crate) trace: Trace,
    pub(crate) alignments: Vec<Alignment>,
    /// The file, if there is only one and it can be read again in parts.
    pub(crate) only_file: Option<Input>,
}

impl Session {
    /// Opens the files, and puts them on the clock of the first, or else of its host.
    pub fn open(files: &Files) -> Result<Self, OpenError> {
        let mut opened_guests = Vec::new();
        for GuestFile { vm, path } in &files.guests {
            let trace = hvtrace_formats::open(path, &files.options)?;
            opened_guests.push(OpenedGuest { name: name_of(path), trace, vm: vm.clone() });
        }
        let session = Self::open_hosts(files)?.with_guests(opened_guests)?;
        guests::note_missing_hosts(&session.trace);
        Ok(session)
    }

    /// As [`Session::open`], and keeps a large trace's checkpoints in the user's cache.
    pub fn open_cached(files: &Files) -> Result<Self, OpenError> {
        let cache = Cache::of(files, "checkpoints");
        let mut session = Self::open(files)?;
        session.trace.checkpoints =
            cache.map(|cache| Arc::new(CachedCheckpoints::from(cache)) as _);
        Ok(session)
    }

    /// Keeps checkpoints in memory, if they have no other place: for a caller with many questions.
    pub fn keeping_checkpoints(mut self) -> Self {
        self.trace.checkpoints.get_or_insert_with(|| Arc::new(CheckpointsInMemory::default()));
        self
    }

    fn open_hosts(files: &Files) -> Result<Self, OpenError> {
        let offsets = files.offset_of_each()?;
        if let [path] = &files.paths[..]
            && path != "-"
            && path.is_file()
        {
            let file = Input::open(path)?;
            let trace = hvtrace_formats::open_input(&file, &files.options)?;
            return Ok(Self { only_file: Some(file), ..Self::from(trace) });
        }
        let mut opened = Vec::new();
        for (path, offset) in files.paths.iter().zip(offsets) {
            let trace = hvtrace_formats::open(path, &files.options)?;
            opened.push(OpenedFile { name: name_of(path), trace, offset });
        }
        Self::combine(opened)
    }

    /// As [`Session::open`], for files that are open already.
    pub fn combine(mut files: Vec<OpenedFile>) -> Result<Self, OpenError> {
        let mut alignments = Vec::new();
        for file in &mut files {
            let aligned = guests::align_recorded(file.trace.clone());
            file.trace = aligned.trace;
            alignments.extend(aligned.alignments);
        }
        alignments.extend(guests::gather(&mut files)?);
        let trace = match files.len() {
            0 => return Err(OpenError::NoFile),
            1 => timeline::each_event_once(files.remove(0).trace),
            _ => timeline::combine(files)?,
        };
        Ok(Self { trace, alignments, only_file: None })
    }

    /// Puts each guest's trace under its VM in this one.
    pub fn with_guests(mut self, mut guests: Vec<OpenedGuest>) -> Result<Self, OpenError> {
        if guests.is_empty() {
            return Ok(self);
        }
        for guest in &mut guests {
            guest.trace = Self::from(guest.trace.clone()).trace;
        }
        let aligned = guests::attach(&self.trace, guests)?;
        self.alignments.extend(aligned.alignments);
        Ok(Self { trace: aligned.trace, alignments: self.alignments, only_file: None })
    }

    /// How each guest was put on its host's clock, where that was done in opening these files.
    pub fn alignments(&self) -> &[Alignment] {
        &self.alignments
    }

    /// The trace: for its clock, sources and diagnostics, or to read it unwatched.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// Checks a filter against the trace, and turns its times into ticks.
    pub fn select(&self, filter: &Filter) -> Result<Selector, FilterError> {
        filter.resolve(&self.trace)
    }

    /// Runs `question` on the trace, until it has an answer or `watch` is cancelled.
    pub fn ask<T>(
        &self,
        watch: &Watch,
        question: impl FnOnce(&Trace) -> T,
    ) -> Result<T, Cancelled> {
        watch.run(&self.trace, question)
    }

    /// A session whose notes, such as that a filter selects nothing, do not reach this one. What is
    /// found wrong with the files shows in both.
    pub fn with_own_notes(&self) -> Self {
        let file_name = self.only_file.as_ref().map_or("", Input::name);
        let mut session = self.clone();
        session.trace.diagnostics =
            Diagnostics::join([self.trace.diagnostics.clone()]).for_file(file_name);
        session
    }
}

/// For a trace that is open already, or was made in memory.
impl From<Trace> for Session {
    fn from(trace: Trace) -> Self {
        let Aligned { trace, alignments } = guests::align_recorded(trace);
        Self { trace: timeline::each_event_once(trace), alignments, only_file: None }
    }
}

fn name_of(path: &Path) -> String {
    path.display().to_string()
}
