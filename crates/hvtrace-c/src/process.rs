//! Named pools of processes.

use std::ffi::{CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hvtrace::process::{DefaultClock, Options, Session};
use hvtrace::{Clock, Settings, Sink, Switches, Writer};

use crate::config::{Checked, c_bytes, or_default};
use crate::error::{Failure, status};
use crate::{Config, ErrorText};

/// `struct hvtrace_provider`.
#[repr(C)]
pub struct Provider {
    pub switches: AtomicPtr<Switches>,
    /// The latest start, or null. Never freed, since a thread may be logging while it stops.
    pub running: AtomicPtr<Running>,
}

pub struct Running {
    provider: hvtrace::process::Provider<ChosenClock>,
    clock: ChosenClock,
    path: CString,
    session: Mutex<Option<Session>>,
    pid: u32,
}

#[derive(Clone, Copy)]
struct ChosenClock {
    /// `None` for the processor's counter.
    now: Option<extern "C" fn() -> u64>,
    name: &'static str,
}

impl Clock for ChosenClock {
    fn now(&self) -> u64 {
        self.now.map_or_else(|| DefaultClock.now(), |now| now())
    }

    fn name(&self) -> &'static str {
        if self.now.is_some() { self.name } else { DefaultClock.name() }
    }

    fn hz(&self) -> u64 {
        if self.now.is_some() { 0 } else { DefaultClock.hz() }
    }
}

impl Provider {
    #[inline(always)]
    fn running(&self) -> Option<&Running> {
        // SAFETY: see the field. Partner: the exchange in `hvtrace_start`.
        unsafe { self.running.load(Acquire).as_ref() }
    }

    /// The session, unless it has stopped.
    fn session(&self) -> Option<(&Running, MutexGuard<'_, Option<Session>>)> {
        // In a forked child, a thread that no longer exists may hold the parent's lock.
        let running = self.running().filter(|running| running.pid == std::process::id())?;
        let session = running.session.lock().unwrap_or_else(PoisonError::into_inner);
        session.is_some().then_some((running, session))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hvtrace_start(
    provider: Option<&Provider>,
    config: Option<&Config>,
    error: Option<&mut ErrorText>,
) -> c_int {
    const RUNNING: Failure = Failure::Misuse("the provider is running already");
    status(error, || {
        let provider = provider.ok_or(Failure::Misuse("the provider is NULL"))?;
        // Partner: the exchange below, in an earlier start.
        let previous = provider.running.load(Acquire);
        if provider.session().is_some() {
            return Err(RUNNING);
        }
        // SAFETY: the crate's contract.
        let running = start(&unsafe { Checked::new(config) }?)?;
        let switches = ptr::from_ref(running.provider.switches()).cast_mut();
        let running = Box::into_raw(Box::new(running));
        // Partner: `Provider::running`.
        if provider.running.compare_exchange(previous, running, AcqRel, Acquire).is_err() {
            // SAFETY: it was just made, and no other thread has seen it.
            drop(unsafe { Box::from_raw(running) });
            return Err(RUNNING);
        }
        // Needs no partner: a stale `running` only skips an event that raced with the start.
        provider.switches.store(switches, Release);
        Ok(())
    })
}

fn check_schema(parts: &[&str]) -> Result<(), Failure> {
    let Err(error) = hvtrace::schema::check(parts) else { return Ok(()) };
    let line = parts[error.part - 1].lines().nth(error.line - 1).unwrap_or_default();
    Err(Failure::Schema { line: line.into(), cause: error.cause })
}

fn start(checked: &Checked<'_>) -> Result<Running, Failure> {
    let raw = checked.raw;
    let schema: Vec<&str> = checked.schema.iter().map(String::as_str).collect();
    check_schema(&schema)?;
    let mut options = Options::new(checked.name, &schema);
    // SAFETY: `Checked::new` was told that the strings are valid.
    let directory = unsafe { c_bytes(raw.directory) };
    if !directory.is_empty() {
        options.directory = OsStr::from_bytes(directory).into();
    }
    options.geometry = checked.geometry(options.geometry);
    options.mode = or_default(raw.mode, options.mode);
    options.hz = Some(raw.clock.hz).filter(|&hz| hz > 0);
    options.policy = checked.policy;
    options.mask = !raw.groups_off;
    options.keep = raw.keep;
    options.environment = !raw.ignore_environment;

    let clock = ChosenClock { now: raw.clock.now, name: Box::leak(checked.clock_name.into()) };
    let provider = hvtrace::process::Provider::with_clock(clock);
    let session = provider.start(options)?;
    let path = session.path().and_then(|path| CString::new(path.as_os_str().as_bytes()).ok());
    let session = Mutex::new(Some(session));
    Ok(Running {
        provider,
        clock,
        path: path.unwrap_or_default(),
        session,
        pid: std::process::id(),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_stop(provider: Option<&Provider>) {
    if let Some((_, mut session)) = provider.and_then(Provider::session) {
        *session = None;
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_path(provider: Option<&Provider>) -> *const c_char {
    provider.and_then(Provider::session).map_or(ptr::null(), |(running, _)| running.path.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_set_mask(
    provider: Option<&Provider>,
    mask: u64,
    error: Option<&mut ErrorText>,
) -> c_int {
    status(error, || change(provider, |settings| settings.mask = mask))
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_switch(
    provider: Option<&Provider>,
    id: u32,
    on: bool,
    error: Option<&mut ErrorText>,
) -> c_int {
    status(error, || {
        let id = id.try_into().ok().filter(|id| (1..=hvtrace::MAX_EVENT_ID).contains(id));
        let id = id.ok_or(Failure::Misuse("an event's id is 1 to 4095"))?;
        change(provider, |settings| settings.switch(id, on))
    })
}

fn change(provider: Option<&Provider>, edit: impl FnOnce(&mut Settings)) -> Result<(), Failure> {
    let found = provider.and_then(Provider::session);
    let (running, session) = found.ok_or(Failure::Misuse("the provider is not running"))?;
    let change = |session: &Session| session.change_settings(running.clock.now(), edit);
    session.as_ref().map_or(Ok(()), change).map_err(Failure::System)
}

/// The switches of a provider that has not started.
#[unsafe(export_name = "hvtrace_all_off_")]
pub static ALL_OFF: Switches = Switches::new();

/// The writer of a thread that has no ring. C looks at no more than these first fields of a writer
/// that is zero, and only ever stores zero to them.
static NO_WRITER: [AtomicUsize; 5] = [const { AtomicUsize::new(0) }; _];

/// Never null, and safe in a signal handler.
#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_thread_writer_(provider: &Provider) -> *const Writer<'static> {
    let writer = provider.running().map_or(ptr::null(), |running| running.provider.writer_ptr());
    if writer.is_null() { NO_WRITER.as_ptr().cast() } else { writer }
}

/// The slow path of a thread's writer, to which `hvtrace.c` passes the call on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hvtrace_thread_make_room_(
    writer: &Writer<'static>,
    gate: usize,
    time: u64,
    words: usize,
) -> bool {
    // SAFETY: the inline code has just taken `gate` from this writer.
    unsafe { writer.make_room(gate, time, words) }
}
