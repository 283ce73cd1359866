//! One trace, and what has been worked out about it so far.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hvtrace_analysis::symbols::Symbols;
use hvtrace_model::Window;
use hvtrace_session::{Cache, Session, Watch};
use serde::Serialize;

use crate::answers::Asker;
use crate::bookmarks::Bookmarks;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::flames::Flames;
use crate::index::Index;

/// The parts of the cache.
const INDEX: &str = "index";
const OVERVIEW: &str = "overview";

/// What a [`Viewer`] needs besides the trace.
#[derive(Default)]
pub struct Options {
    /// What the page calls the trace.
    pub title: String,
    /// The files that hold the trace. Nothing more is read from them once one is overwritten.
    pub files: Vec<PathBuf>,
    /// Without one, the index is a temporary file.
    pub cache: Option<Cache>,
    /// For the flame graph.
    pub symbols: Symbols,
}

/// How far the first pass has come.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Progress {
    title: String,
    events: u64,
    indexed: bool,
}

/// A value that requests wait for, or why there will be none.
struct Awaited<T>(OnceLock<std::result::Result<T, String>>);

impl<T> Awaited<T> {
    fn new(known: Option<T>) -> Self {
        Self(known.map_or_else(OnceLock::new, |value| OnceLock::from(Ok(value))))
    }

    fn is_known(&self) -> bool {
        self.0.get().is_some()
    }

    /// Only the first call has an effect.
    fn settle(&self, outcome: std::result::Result<T, String>) {
        self.0.get_or_init(|| outcome);
    }

    fn wait(&self) -> Result<&T> {
        self.0.wait().as_ref().map_err(|cause| Error::Unavailable(cause.clone()))
    }
}

/// Answers the page's questions about one trace.
pub struct Viewer {
    pub(crate) title: String,
    pub(crate) files: Files,
    cache: Option<Cache>,
    symbols: Mutex<Symbols>,
    /// The events indexed so far. Relaxed everywhere: it guards no other data.
    progress: Arc<AtomicU64>,
    index: Awaited<Index>,
    opened: Awaited<(Session, Bookmarks)>,
    /// As JSON.
    overview: Awaited<Vec<u8>>,
}

impl Viewer {
    /// A viewer that knows only what its cache holds, until [`Viewer::read`] gives it the trace.
    pub fn new(options: Options) -> Self {
        let Options { title, files, cache, symbols } = options;
        let cached = |part| cache.as_ref()?.open(part);
        Self {
            index: Awaited::new(cached(INDEX).and_then(Index::load)),
            overview: Awaited::new(cached(OVERVIEW).and_then(read_json)),
            opened: Awaited::new(None),
            symbols: Mutex::new(symbols),
            progress: Arc::default(),
            files: Files::watch(&files),
            title,
            cache,
        }
    }

    /// Whether the timeline can be shown.
    pub fn is_indexed(&self) -> bool {
        self.index.is_known()
    }

    /// Indexes the trace and makes the overview. Requests are answered meanwhile, each as soon as
    /// it can be.
    pub fn read(&self, session: &Session) -> Result<()> {
        let unsaved =
            self.index_trace(session).inspect_err(|error| self.fail(&error.to_string()))?;
        let asker = self.asker(Window::default())?;
        let index = self.index()?;
        std::thread::scope(|scope| {
            // A cache that cannot be written costs only time.
            if let Some((cache, file)) = self.cache.as_ref().zip(unsaved) {
                scope.spawn(|| index.save().and_then(|()| cache.keep(INDEX, file)));
            }
            if !self.overview.is_known() {
                self.overview
                    .settle(self.make_overview(&asker, session).map_err(|error| error.to_string()));
            }
        });
        self.opened()?.1.spread();
        Ok(())
    }

    fn make_overview(&self, asker: &Asker<'_>, session: &Session) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(&self.files.while_unchanged(|| asker.overview())?)?;
        if let Some(cache) = self.cache_for(session) {
            let _ = cache.write(OVERVIEW, &json);
        }
        Ok(json)
    }

    fn cache_for(&self, session: &Session) -> Option<&Cache> {
        self.cache.as_ref().filter(|_| Cache::suits(session.trace()))
    }

    /// Returns the index's file, if it is to be kept.
    pub(crate) fn index_trace(&self, session: &Session) -> Result<Option<tempfile::NamedTempFile>> {
        self.opened
            .settle(Ok((session.clone().keeping_checkpoints(), Bookmarks::new(session.trace()))));
        if self.is_indexed() {
            return Ok(None);
        }
        let named =
            self.cache_for(session).and_then(|cache| Some((cache.create().ok()?, cache.folder())));
        let (file, folder) = match &named {
            Some((file, folder)) => (file.as_file().try_clone(), folder.to_path_buf()),
            None => (tempfile::tempfile(), std::env::temp_dir()),
        };
        let progress = Arc::clone(&self.progress);
        let watch = Watch::with_progress(move |events| progress.store(events, Ordering::Relaxed));
        let index = session.ask(&watch, |trace| Index::build(trace, file?))?;
        self.index.settle(Ok(index.map_err(|cause| Error::Store(folder, cause))?));
        Ok(named.map(|(file, _)| file))
    }

    fn fail(&self, cause: &str) {
        self.index.settle(Err(cause.into()));
        self.overview.settle(Err(cause.into()));
    }

    pub(crate) fn progress(&self) -> Progress {
        let events = self.progress.load(Ordering::Relaxed);
        Progress { title: self.title.clone(), events, indexed: self.is_indexed() }
    }

    pub(crate) fn index(&self) -> Result<&Index> {
        self.index.wait()
    }

    pub(crate) fn opened(&self) -> Result<&(Session, Bookmarks)> {
        self.opened.wait()
    }

    /// As JSON.
    pub(crate) fn overview(&self) -> Result<&Vec<u8>> {
        self.overview.wait()
    }

    pub(crate) fn asker(&self, window: Window) -> Result<Asker<'_>> {
        let trace = self.opened()?.0.trace();
        Ok(Asker { trace, layout: &self.index()?.layout, window })
    }

    pub(crate) fn flames(&self, asker: &Asker<'_>) -> Flames {
        asker.flames(&self.symbols.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// `None` unless the file holds whole JSON.
fn read_json(mut file: File) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok().then_some(bytes)
}
