//! One trace, and what has been worked out about it so far.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hvtrace_analysis::symbols::Symbols;
use hvtrace_model::{Ticks, Trace, Window};
use serde_json::{Value, json};

use crate::Cache;
use crate::answers::{Asker, Words};
use crate::bookmarks::Bookmarks;
use crate::error::{Error, Result};
use crate::index::Index;
use crate::pass::Pass;

const INDEX: &str = "index";

/// What a [`Viewer`] needs besides the trace.
#[derive(Default)]
pub struct Options {
    /// What the page calls the trace.
    pub title: String,
    /// Without one, the index is a temporary file.
    pub cache: Option<Cache>,
    /// For the flame graph.
    pub symbols: Symbols,
    /// Without them, findings have figures but no sentences.
    pub words: Option<Box<dyn Words>>,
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

type Analysis = fn(&Asker<'_>) -> Value;

/// The reports on the whole trace that the overview shows, in the order in which they are made.
pub(crate) const OVERVIEW: [(&str, Analysis); 3] = [
    ("summary", |asker| asker.summary()),
    ("why", |asker| asker.findings()),
    ("moments", |asker| asker.moments()),
];

/// Answers the page's questions about one trace.
pub struct Viewer {
    pub(crate) title: String,
    cache: Option<Cache>,
    symbols: Mutex<Symbols>,
    words: Option<Box<dyn Words>>,
    /// The events indexed so far. Relaxed everywhere: it guards no other data.
    progress: Arc<AtomicU64>,
    index: Awaited<Index>,
    trace: Awaited<(Trace, Bookmarks)>,
    /// As JSON, in the order of [`OVERVIEW`].
    overview: [Awaited<Vec<u8>>; OVERVIEW.len()],
}

impl Viewer {
    /// A viewer that knows only what its cache holds, until [`Viewer::read`] gives it the trace.
    pub fn new(options: Options) -> Self {
        let Options { title, cache, symbols, words } = options;
        let cached = |part| cache.as_ref()?.open(part);
        let report = |name| {
            let mut bytes = Vec::new();
            cached(name)?.read_to_end(&mut bytes).ok()?;
            serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok().then_some(bytes)
        };
        Self {
            index: Awaited::new(cached(INDEX).and_then(Index::load)),
            overview: OVERVIEW.map(|(name, _)| Awaited::new(report(name))),
            trace: Awaited::new(None),
            symbols: Mutex::new(symbols),
            progress: Arc::default(),
            title,
            cache,
            words,
        }
    }

    /// Whether the timeline can be shown.
    pub fn is_indexed(&self) -> bool {
        self.index.is_known()
    }

    /// Indexes the trace and makes the overview. Requests are answered meanwhile, each as soon as
    /// it can be.
    pub fn read(&self, trace: Trace) -> Result<()> {
        let unsaved = self.index_trace(trace).inspect_err(|error| self.fail(&error.to_string()))?;
        let (asker, index) = (self.asker(Window::default())?, self.index()?);
        std::thread::scope(|scope| {
            // A cache that cannot be written costs only time.
            if let Some((cache, file)) = self.cache.as_ref().zip(unsaved) {
                scope.spawn(|| index.save().and_then(|()| cache.keep(INDEX, file)));
            }
            for ((name, analysis), report) in OVERVIEW.iter().zip(&self.overview) {
                if !report.is_known() {
                    let bytes = analysis(&asker).to_string().into_bytes();
                    let _ = self.cache.as_ref().map(|cache| cache.write(name, &bytes));
                    report.settle(Ok(bytes));
                }
            }
        });
        self.trace()?.1.spread();
        Ok(())
    }

    /// Returns the index's file, if it is to be kept.
    pub(crate) fn index_trace(&self, trace: Trace) -> Result<Option<tempfile::NamedTempFile>> {
        let counted =
            Pass { events: Some(Arc::clone(&self.progress)), ..Pass::default() }.over(&trace);
        let bookmarks = Bookmarks::new(&trace);
        self.trace.settle(Ok((trace, bookmarks)));
        if self.is_indexed() {
            return Ok(None);
        }
        let named =
            self.cache.as_ref().and_then(|cache| Some((cache.create().ok()?, cache.folder())));
        let (file, folder) = match &named {
            Some((file, folder)) => (file.as_file().try_clone(), folder.to_path_buf()),
            None => (tempfile::tempfile(), std::env::temp_dir()),
        };
        let index = file.and_then(|file| Index::build(&counted, file));
        self.index.settle(Ok(index.map_err(|cause| Error::Store(folder, cause))?));
        Ok(named.map(|(file, _)| file))
    }

    fn fail(&self, cause: &str) {
        self.index.settle(Err(cause.into()));
        self.overview.iter().for_each(|report| report.settle(Err(cause.into())));
    }

    pub(crate) fn progress(&self) -> Value {
        let events = self.progress.load(Ordering::Relaxed);
        json!({ "title": self.title, "events": events, "indexed": self.is_indexed() })
    }

    pub(crate) fn index(&self) -> Result<&Index> {
        self.index.wait()
    }

    pub(crate) fn trace(&self) -> Result<&(Trace, Bookmarks)> {
        self.trace.wait()
    }

    /// One of [`OVERVIEW`], if that is what `name` is.
    pub(crate) fn overview(&self, name: &str) -> Option<Result<&Vec<u8>>> {
        Some(self.overview[OVERVIEW.iter().position(|it| it.0 == name)?].wait())
    }

    pub(crate) fn asker(&self, window: Window) -> Result<Asker<'_>> {
        let (trace, first) = (&self.trace()?.0, self.index()?.first());
        Ok(Asker { trace, first, window, words: self.words.as_deref() })
    }

    /// A time that counts from the first event, on the trace's own clock.
    pub(crate) fn absolute(&self, time: Ticks) -> Result<Ticks> {
        Ok(self.index()?.first().saturating_add(time))
    }

    pub(crate) fn profile(&self, asker: &Asker<'_>) -> Value {
        asker.profile(&self.symbols.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
