//! Pools of processes: threads, signals, forks, crashes and the environment.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::thread::JoinHandleExt;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use hvtrace::process::{Monotonic, Options, PoolFile, Provider, Session, list, read_clock};
use hvtrace::{Clock, Geometry, Owner, Policy, Take, trace};
use tempfile::TempDir;

use crate::support::{Seen, with};

hvtrace::events! {
    mod ev {
        groups { main = 0, extra = 5 }
        events {
            main: number(n: u32);
            extra: other();
        }
    }
}

fn options(directory: &TempDir, rings: u32, policy: Policy) -> Options<'static> {
    let mut options = Options::new("test", &[ev::SCHEMA]);
    options.geometry = Geometry { rings, chunks: 8, chunk_bytes: 4096 };
    (options.directory, options.policy) = (directory.path().into(), policy);
    options.environment = false;
    options
}

fn start(
    provider: &Provider<impl Clock>,
    rings: u32,
    policy: Policy,
) -> (Session, PoolFile, TempDir) {
    let directory = TempDir::new().unwrap();
    let session = provider.start(options(&directory, rings, policy)).unwrap();
    let file = PoolFile::open(session.path().unwrap()).unwrap();
    (session, file, directory)
}

fn numbers(file: &PoolFile, ring: u32) -> Vec<u8> {
    Seen::all(&file.reader(), ring).events.iter().map(|event| event.payload[0]).collect()
}

#[test]
fn a_pool_is_private_and_readable_after_its_session() {
    let provider = Provider::new();
    trace!(provider, ev::number(1));
    let (session, file, directory) = start(&provider, 2, Policy::Overwrite);
    trace!(provider, ev::number(2));
    assert_eq!(list(&directory).unwrap(), [file.path()]);
    assert_eq!(fs::metadata(file.path()).unwrap().permissions().mode() & 0o777, 0o600);
    let header = *file.reader().header();
    assert_eq!((header.provider.as_str(), header.pid), ("test", std::process::id()));
    assert!(file.is_alive() && !file.reader().is_closed() && header.hz > 0);
    let again = provider.start(options(&directory, 2, Policy::Overwrite));
    assert_eq!(again.unwrap_err().kind(), io::ErrorKind::AlreadyExists);

    drop(session);
    trace!(provider, ev::number(3));
    assert!(!file.is_alive() && file.reader().is_closed());
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    assert_eq!((numbers(&file, 0), file.schema().unwrap()), (vec![2], ev::SCHEMA.into()));
}

#[test]
fn a_restart_gets_a_pool_beside_the_kept_one() {
    let (provider, directory) = (Provider::with_clock(Monotonic), TempDir::new().unwrap());
    for n in [1, 2] {
        let options = with(options(&directory, 1, Policy::Discard), |it| it.keep = true);
        let _session = provider.start(options).unwrap();
        trace!(provider, ev::number(n));
    }
    let read = |path| numbers(&PoolFile::open_read_only(path).unwrap(), 0);
    assert_eq!(list(&directory).unwrap().iter().map(read).collect::<Vec<_>>(), [[2], [1]]);
}

#[test]
fn threads_give_rings_back_and_count_events_without_one() {
    static TRACE: Provider = Provider::new();
    let (_session, file, _directory) = start(&TRACE, 1, Policy::Discard);
    let log_as = |name: &str, n| {
        let thread = thread::Builder::new().name(name.into());
        thread.spawn(move || trace!(TRACE, ev::number(n))).unwrap().join().unwrap();
    };
    log_as("first", 1);
    log_as("second", 2);
    assert_eq!(file.reader().owner(0), Owner::None);
    trace!(TRACE, ev::number(3));
    log_as("ringless", 4);

    assert_eq!((numbers(&file, 0), file.reader().ringless_lost()), (vec![1, 2, 3], 1));
    let name = |owner| match owner {
        Owner::Thread { name, .. } => name.to_string(),
        other => panic!("{other:?}"),
    };
    let events = Seen::all(&file.reader(), 0).events;
    assert_eq!([name(events[0].owner), name(events[1].owner)], ["first", "second"]);
}

#[test]
fn the_mask_changes_from_outside_and_is_dated() {
    let provider = Provider::new();
    let (_session, file, _directory) = start(&provider, 1, Policy::Overwrite);
    let now = || read_clock(file.reader().header().clock.as_str()).unwrap();
    let before = now();
    file.change_settings(|settings| settings.switch(ev::number::ID, false)).unwrap();
    assert!((before..=now()).contains(&file.reader().change(1).unwrap().time));
    trace!(provider, ev::number(1));
    file.change_settings(|settings| settings.switch(ev::number::ID, true)).unwrap();
    trace!(provider, ev::number(2));
    assert_eq!(numbers(&file, 0), [2]);

    let error = PoolFile::open_read_only(file.path()).unwrap().change_settings(|_| ()).unwrap_err();
    assert!(error.to_string().ends_with(".pool: the pool is mapped read-only"), "{error}");
}

#[test]
fn a_pool_has_one_consumer_at_a_time() {
    let (_session, first, _directory) = start(&Provider::new(), 1, Policy::Discard);
    let second = PoolFile::open(first.path()).unwrap();
    assert!(!second.has_consumer());
    first.claim_consumer().unwrap();
    assert!(second.has_consumer());
    assert_eq!(second.claim_consumer().unwrap_err().kind(), io::ErrorKind::ResourceBusy);
}

#[test]
fn wait_ends_at_its_limit() {
    let provider = Provider::new();
    let (_session, file, _directory) = start(&provider, 1, Policy::Wait { limit_us: 20_000 });
    let started = Instant::now();
    (0..5000).for_each(|n| trace!(provider, ev::number(n)));
    assert!(started.elapsed() >= Duration::from_millis(20));
    let seen = Seen::all(&file.reader(), 0);
    assert!(seen.total == 5000 && seen.lost() > 0);
}

/// Unoptimised, most of the thread's time is spent inside an event, so many signals land there.
#[test]
fn signal_handlers_log_or_are_counted() {
    static TRACE: Provider = Provider::new();
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handler(_: i32) {
        trace!(TRACE, ev::other());
        HANDLED.fetch_add(1, Relaxed);
    }
    let (_session, file, _directory) = start(&TRACE, 1, Policy::Wait { limit_us: u32::MAX });
    // SAFETY: the handler only logs and counts.
    unsafe { libc::signal(libc::SIGUSR1, handler as *const () as usize) };
    let logging = thread::spawn(|| {
        let log = |n: &u32| trace!(TRACE, ev::number(*n));
        (0..).take_while(|&n| n < 1000 || HANDLED.load(Relaxed) < 300).inspect(log).count() as u64
    });
    let (mut ring, mut seen) = (file.reader().resume(0).unwrap(), Seen::default());
    while !logging.is_finished() {
        seen.read(&mut ring, Take::All);
        ring.release();
        // Not while the thread claims its ring, or a handler's event would count as ringless.
        if seen.total > 0 && HANDLED.load(Relaxed) < 300 {
            // SAFETY: the thread has not been joined.
            unsafe { libc::pthread_kill(logging.as_pthread_t(), libc::SIGUSR1) };
        }
        thread::sleep(Duration::from_micros(20));
    }
    let logged = logging.join().unwrap();
    seen.drain(&mut ring);

    assert_eq!(seen.total + file.reader().ringless_lost(), logged + HANDLED.load(Relaxed));
    assert!(seen.lost() > 0, "no signal landed inside an event");
    let outer = seen.events.iter().filter(|event| event.id == ev::number::ID);
    assert!(outer.map(|event| event.payload.clone()).eq((0..logged as u32).map(u32::to_le_bytes)));
}

/// Runs `child` in a process of its own, where forking and crashing disturb no other test.
fn run_child(directory: &TempDir, variables: &[(&str, &str)]) -> Output {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "process::child", "--ignored", "--nocapture"]).env_clear();
    command.env("HVTRACE_DIR", directory.path()).envs(variables.iter().copied()).output().unwrap()
}

#[test]
#[ignore = "not a test, but the process that other tests start"]
fn child() {
    static TRACE: Provider = Provider::new();
    let Ok(ending) = std::env::var("ENDING") else { return };
    let session = TRACE.start(Options::new("parent", &[ev::SCHEMA])).unwrap();
    trace!(TRACE, ev::number(1));
    // SAFETY: the only other thread is the harness's, which waits and holds no lock.
    unsafe {
        if ending == "kill" {
            libc::raise(libc::SIGKILL);
        } else if ending == "fork" && libc::fork() == 0 {
            trace!(TRACE, ev::number(2));
            drop(session);
            let _own = TRACE.start(Options::new("child", &[ev::SCHEMA]));
            trace!(TRACE, ev::number(3));
            libc::_exit(0);
        }
        libc::wait(std::ptr::null_mut());
    }
    assert!(!session.file().unwrap().reader().is_closed() && session.file().unwrap().is_alive());
    trace!(TRACE, ev::number(4));
}

fn pools(directory: &TempDir) -> Vec<PoolFile> {
    list(directory).unwrap().iter().map(|path| PoolFile::open(path).unwrap()).collect()
}

#[test]
fn a_pool_outlives_a_killed_producer() {
    let directory = TempDir::new().unwrap();
    assert_eq!(run_child(&directory, &[("ENDING", "kill")]).status.code(), None);
    let [pool] = &pools(&directory)[..] else { panic!() };
    assert!(!pool.is_alive() && !pool.reader().is_closed());
    assert_eq!(numbers(pool, 0), [1]);
    pool.remove().unwrap();
    assert!(pools(&directory).is_empty());
}

#[test]
fn a_forked_child_leaves_its_parents_pool_alone() {
    let directory = TempDir::new().unwrap();
    assert!(run_child(&directory, &[("ENDING", "fork"), ("HVTRACE_KEEP", "1")]).status.success());
    let [child, parent] = &pools(&directory)[..] else { panic!() };
    assert_eq!((numbers(child, 0), numbers(parent, 0)), (vec![3], vec![1, 4]));
}

#[test]
fn the_environment_sets_the_pool_up() {
    let directory = TempDir::new().unwrap();
    let variables = [
        ("ENDING", "return"),
        ("HVTRACE_KEEP", "1"),
        ("HVTRACE_POLICY", "wait"),
        ("HVTRACE_WAIT_MS", "7"),
        ("HVTRACE_RINGS", "3"),
        ("HVTRACE_CHUNKS", "5"),
        ("HVTRACE_CHUNK_BYTES", "0x400"),
        ("HVTRACE_MASK", "extra, of_another_provider,0x100"),
    ];
    assert!(run_child(&directory, &variables).status.success());
    let [pool] = &pools(&directory)[..] else { panic!() };
    let header = *pool.reader().header();
    assert_eq!(header.geometry, Geometry { rings: 3, chunks: 5, chunk_bytes: 1024 });
    assert_eq!(header.policy, Policy::Wait { limit_us: 7000 });
    assert_eq!((pool.reader().settings().unwrap().mask, numbers(pool, 0)), (0x120, vec![]));

    let output = run_child(&directory, &[("ENDING", "return"), ("HVTRACE_POLICY", "never")]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("must be overwrite, discard or wait"));
}

#[test]
fn bad_names_and_files_are_refused() {
    let directory = TempDir::new().unwrap();
    for name in ["", "../up", "two words"] {
        let options = with(options(&directory, 1, Policy::Overwrite), |it| it.name = name);
        assert_eq!(Provider::new().start(options).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
    let path = directory.path().join("hvtrace-junk.pool");
    for contents in ["", "junk"] {
        fs::write(&path, contents).unwrap();
        let error = PoolFile::open(&path).unwrap_err().to_string();
        assert!(error.ends_with("junk.pool: no hvtrace pool starts here"), "{error}");
    }
}
