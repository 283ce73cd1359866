//! Opened files, and the questions that are asked of them.

use std::path::Path;
use std::sync::Arc;

use hvtrace_engine::{Cancelled, CheckpointsInMemory, Watch, with_known_times};
use hvtrace_formats::{Input, OpenOptions};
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
    /// For a question that others are likely to follow. The file is copied only if it has to be read
    /// whole to be opened.
    WhereOpeningIsSlow,
}

/// One or more files as one trace. Clones share the files, and can be asked at the same time.
#[derive(Clone)]
pub struct Session {
    pub(crate) trace: Trace,
    pub(crate) alignments: Vec<Alignment>,
    /// The file, if there is only one and it can be read again in parts.
    pub(crate) only_file: Option<Input>,
    /// The copy that is read in place of the only file.
    pub(crate) copy: Option<Arc<copy::InUse>>,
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
        match (&files.paths[..], &files.guests[..], &files.offsets[..]) {
            ([path], [], []) => Self::open_one_cached(path, &files.options, cache, copying),
            _ => Ok(Self::open(files)?.keeping_checkpoints_in(cache, CHECKPOINTS)),
        }
    }

    fn open_one_cached(
        path: &Path,
        options: &OpenOptions,
        cache: Cache,
        copying: Copying,
    ) -> Result<Self, OpenError> {
        let name = name_of(path);
        if let Some(session) = Self::of_copy(&cache, &name) {
            return Ok(session);
        }
        let file = Input::open(path)?;
        let trace = hvtrace_formats::open_input(&file, options)?;
        // A reader may skip a little, such as padding.
        let was_read_whole = file.bytes_read() >= file.len() - file.len() / 10;
        if copying == Copying::WhereOpeningIsSlow && was_read_whole && Cache::suits(&trace) {
            copy::keep(&cache, &name, &trace);
            if let Some(session) = Self::of_copy(&cache, &name) {
                return Ok(session);
            }
        }
        let session = Self { only_file: Some(file), ..Self::from(trace) };
        guests::note_missing_hosts(&session.trace);
        Ok(session.keeping_checkpoints_in(cache, CHECKPOINTS))
    }

    fn of_copy(cache: &Cache, name: &str) -> Option<Self> {
        let (trace, in_use) = copy::open(cache, name)?;
        let session = Self { copy: Some(Arc::new(in_use)), ..Self::from(trace) };
        guests::note_missing_hosts(&session.trace);
        Some(session.keeping_checkpoints_in(cache.clone(), CHECKPOINTS_OF_COPY))
    }

    fn keeping_checkpoints_in(mut self, cache: Cache, part: &'static str) -> Self {
        if Cache::suits(&self.trace) {
            self.trace.checkpoints = Some(Arc::new(CachedCheckpoints::new(cache, part)));
        }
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
        Ok(Self { trace, alignments, only_file: None, copy: None })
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
        Ok(Self { trace: aligned.trace, alignments: self.alignments, only_file: None, copy: None })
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
        if filter.from.is_none() && filter.until.is_none() {
            return filter.resolve(&self.trace);
        }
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
        let of_copy = self.copy.as_ref().map(|copy| copy.original_name.as_str());
        let file_name = self.only_file.as_ref().map(Input::name).or(of_copy).unwrap_or_default();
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
        Self { trace: timeline::each_event_once(trace), alignments, only_file: None, copy: None }
    }
}

fn name_of(path: &Path) -> String {
    path.display().to_string()
}
