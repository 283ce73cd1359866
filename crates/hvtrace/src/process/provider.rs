//! Starting and ending a process's pool.

use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use std::boxed::Box;
use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{format, io};

use super::file::{PREFIX, SUFFIX, about};
use super::sys::{self, Lock, Mapping};
use super::{DefaultClock, Options, PoolFile, clock, threads};
use crate::layout::status;
use crate::{Clock, Config, ENABLED, Pool, Settings, Sink, Switches, Writer};

static ALL_OFF: Switches = Switches::new();

/// What a process logs to, from any thread or signal handler. Keep it in a `static`.
///
/// Every event is off before [`Provider::start`], after its [`Session`] ends, and in a forked
/// child, which may start the provider again to get a pool of its own.
#[derive(Debug)]
pub struct Provider<C = DefaultClock> {
    /// Always valid: `ALL_OFF`, or part of a mapping that is never unmapped.
    switches: AtomicPtr<Switches>,
    index: AtomicUsize,
    clock: C,
}

impl Provider {
    /// A provider that uses the processor's counter.
    pub const fn new() -> Self {
        Self::with_clock(DefaultClock)
    }
}

impl Default for Provider {
    fn default() -> Self {
        Self::new()
    }
}

impl<C: Clock> Provider<C> {
    /// A provider with another clock.
    pub const fn with_clock(clock: C) -> Self {
        let switches = AtomicPtr::new(ptr::from_ref(&ALL_OFF).cast_mut());
        Self { switches, index: AtomicUsize::new(0), clock }
    }

    /// Makes the pool's file, and logs to it until the session is dropped.
    pub fn start(&self, options: Options<'_>) -> io::Result<Session> {
        if !ENABLED {
            return Ok(Session(None));
        }
        let options = options.resolve()?;
        let started = || io::Error::new(io::ErrorKind::AlreadyExists, "the provider is running");
        let previous = self.index.load(Acquire);
        if threads::live(previous).is_some_and(threads::Live::is_attached) {
            return Err(started());
        }
        let mut config = Config::new(options.name, options.schema, options.geometry, &self.clock);
        config.hz = options.hz.unwrap_or_else(|| match config.clock {
            "tsc" => clock::measure_hz(&self.clock),
            _ => config.hz,
        });
        config.policy = options.policy;
        config.pause = Some(sys::pause);
        (config.mask, config.pid) = (options.mask, std::process::id());
        config.page_bytes = sys::page_bytes() as u32;

        let (running, switches) = create(&options, &config)?;
        await_recorder(&running.view, &options);
        let index = running.index;
        let session = Session(Some(running));
        // Partner: the load above, in a racing start.
        self.index.compare_exchange(previous, index, AcqRel, Acquire).map_err(|_| started())?;
        // Needs no partner: any contents are valid, and a stale index only skips an event that
        // raced with the start.
        self.switches.store(ptr::from_ref(switches).cast_mut(), Release);
        Ok(session)
    }

    /// This thread's writer, valid until the thread exits; for bindings in other languages.
    /// Null if it cannot have one, and then one event has been counted as lost.
    #[inline(always)]
    #[doc(hidden)]
    pub fn writer_ptr(&self) -> *const Writer<'static> {
        threads::writer(self.index.load(Relaxed))
    }
}

impl<C: Clock> Sink for Provider<C> {
    #[inline(always)]
    fn switches(&self) -> &Switches {
        // SAFETY: see the field.
        unsafe { &*self.switches.load(Relaxed) }
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        self.clock.now()
    }

    #[inline(always)]
    fn with_writer(&self, log: impl FnOnce(&Writer<'_>)) {
        // SAFETY: the writer is this thread's until it exits, and the borrow ends with `log`.
        if let Some(writer) = unsafe { self.writer_ptr().as_ref() } {
            log(writer);
        }
    }
}

fn await_recorder(pool: &PoolFile, options: &Options<'_>) {
    let limit = Duration::from_millis(options.await_ms.into());
    let start = Instant::now();
    while !pool.has_consumer() {
        if start.elapsed() < limit {
            sys::pause();
        } else if options.waits_for_recorder && is_expected(pool, &options.directory) {
            std::thread::sleep(Duration::from_millis(10));
        } else {
            return;
        }
    }
}

/// Whether a command's recorder has yet to get round to `pool`, because its output is stalled.
/// It locks the directory for as long as it lives, and removes a pool that it cannot record.
fn is_expected(pool: &PoolFile, directory: &Path) -> bool {
    let lock = File::open(directory).map(|directory| directory.try_lock_shared());
    matches!(lock, Ok(Err(TryLockError::WouldBlock))) && pool.path().exists()
}

/// Builds the pool under a hidden name, so that readers never find half of one.
fn create(
    options: &Options<'_>,
    config: &Config<'static, '_>,
) -> io::Result<(Running, &'static Switches)> {
    let layout = config.layout()?;
    let index = threads::reserve()?;
    let draft = options.directory.join(format!(".{PREFIX}{}.{}", config.pid, sys::monotonic_ns()));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&draft);
    let file = file.map_err(about(&options.directory))?;

    let build = || {
        file.set_permissions(Permissions::from_mode(options.mode))?;
        file.set_len(layout.bytes() as u64)?;
        Lock::Producer.try_take(&file)?;
        let mapping = Mapping::new(&file, layout.bytes(), true)?;
        mapping.populate(0..layout.ring_bytes(0).start)?;
        mapping.populate(layout.cursor_pages().start..layout.bytes())?;
        let mapping: &Mapping = Box::leak(Box::new(mapping));
        let pool = Pool::create_in_zeroed(mapping.region(), config)?;
        let file = publish(&draft, options, config.pid).and_then(PoolFile::open);
        io::Result::Ok((mapping, pool, file.inspect_err(|_| mapping.replace_with_zeros())?))
    };
    let built = build();
    // Failure leaves only a hidden name behind.
    let _ = fs::remove_file(&draft);
    let (mapping, pool, view) = built.map_err(about(&options.directory))?;
    let switches = pool.switches();
    threads::register(index, mapping, pool, file, options.waits_for_recorder);
    Ok((Running { index, view, keep: options.keep }, switches))
}

/// Gives the draft a public name that no pool has, not even one of a crashed namesake.
fn publish(draft: &Path, options: &Options<'_>, pid: u32) -> io::Result<PathBuf> {
    let stem = format!("{PREFIX}{}.{pid}", options.name);
    let mut path = options.directory.join(format!("{stem}{SUFFIX}"));
    for attempt in 2..10_000 {
        match fs::hard_link(draft, &path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                path.set_file_name(format!("{stem}-{attempt}{SUFFIX}"));
            }
            result => return result.map(|()| path),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// A running provider. Dropping it ends logging, marks the pool as closed, and removes its file
/// unless [`Options::keep`] is set. A reader that has the pool open can still drain it.
#[derive(Debug)]
#[must_use = "logging ends when the session is dropped"]
pub struct Session(Option<Running>);

#[derive(Debug)]
struct Running {
    index: usize,
    /// A mapping of its own, which outlasts the writers'.
    view: PoolFile,
    keep: bool,
}

impl Session {
    /// The pool, for a reader inside the producer. `None` if logging is compiled out, and in a
    /// forked child.
    pub fn file(&self) -> Option<&PoolFile> {
        let running = self.0.as_ref()?;
        threads::live(running.index)?.is_attached().then_some(&running.view)
    }

    /// The path of [`Session::file`].
    pub fn path(&self) -> Option<&Path> {
        self.file().map(PoolFile::path)
    }

    /// Edits the mask and the events' switches. `now` is the time by the provider's clock.
    pub fn change_settings(&self, now: u64, edit: impl FnOnce(&mut Settings)) -> io::Result<()> {
        self.file().map_or(Ok(()), |file| file.change_settings_at(|| Some(now), edit).map(drop))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some(Running { index, view, keep }) = &self.0 else { return };
        let Some(file) = threads::live(*index).and_then(threads::Live::detach) else { return };
        // If either fails, the pool merely looks like that of a crashed producer.
        let _ = file.write_at(&1u32.to_le_bytes(), status::CLOSED as u64 * 4);
        if !keep {
            let _ = view.remove();
        }
        // Explicitly: a child between `fork` and `exec` may hold a copy of the descriptor.
        let _ = Lock::Producer.release(&file);
    }
}
