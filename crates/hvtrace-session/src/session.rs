//! Opened files, and the questions that are asked of them.

use std::path::Path;
use std::sync::Arc;

use hvtrace_engine::{Cancelled, CheckpointsInMemory, Watch, with_known_times};
use hvtrace_formats::Input;
use hvtrace_model::{Diagnostics, Filter, FilterError, Selector, Trace};

use crate::cache::{Cache, CachedCheckpoints};
use crate::copy;
use crate::error::OpenError;
use crate::files::{Files, GuestFile};
use crate::guests::{self, Aligned, Alignment, OpenedGuest};
use crate::timeline::{self, OpenedFile};

/// Parts of a [`Cache`]. A checkpoint's bookmarks hold only in the file that they were made from.
const CHECKPOINTS: &str = "checkpoints";
const CHECKPOINTS_OF_COPY: &str = "copy-checkpoints";

/// Whether to leave a copy of a file in the cache. One that is there already is used either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copying {
    /// For a question that is likely to be the only one.
    Never,
    /// For one after which others are likely: if opening the file takes reading all of it.
    WhereOpeningIsSlow,
}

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
    pub fn open_cached(files: &Files, copying: Copying) -> Result<Self, OpenError> {
        let Some(cache) = Cache::of(files, "checkpoints") else { return Self::open(files) };
        let ([path], []) = (&files.paths[..], &files.guests[..]) else {
            return Ok(Self::open(files)?.keeping_checkpoints_in(cache, CHECKPOINTS));
        };
        files.offset_of_each()?;
        let name = name_of(path);
        if let Some(copy) = copy::open(&cache, &name) {
            return Ok(
                Self::of_one_file(copy, None).keeping_checkpoints_in(cache, CHECKPOINTS_OF_COPY)
            );
        }

        let file = Input::open(path)?;
        let trace = hvtrace_formats::open_input(&file, &files.options)?;
        // A reader may skip a little, such as padding.
        let was_read_whole = file.bytes_read() >= file.len() - file.len() / 10;
        if copying == Copying::WhereOpeningIsSlow
            && was_read_whole
            && copy::keep(&cache, &name, &trace).is_some()
            && let Some(copy) = copy::open(&cache, &name)
        {
            return Ok(
                Self::of_one_file(copy, None).keeping_checkpoints_in(cache, CHECKPOINTS_OF_COPY)
            );
        }
        Ok(Self::of_one_file(trace, Some(file)).keeping_checkpoints_in(cache, CHECKPOINTS))
    }

    fn of_one_file(trace: Trace, only_file: Option<Input>) -> Self {
        let session = Self { only_file, ..Self::from(trace) };
        guests::note_missing_hosts(&session.trace);
        session
    }

    fn keeping_checkpoints_in(mut self, cache: Cache, part: &'static str) -> Self {
        self.trace.checkpoints = Some(Arc::new(CachedCheckpoints::new(cache, part)));
        self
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
        filter.resolve(&with_known_times(&self.trace))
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
