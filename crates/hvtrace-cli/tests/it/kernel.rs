//! A running kernel that logs the shared vocabulary, controlled from outside.

use std::cell::OnceCell;
use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use hvtrace::kernel::{self, TaskKind, ThreadState, ev};
use hvtrace::{Config, Geometry, Owner, Pool, Region, Switches, Tracer, trace};
use memmap2::MmapRaw;
use serde_json::Value;

use crate::live::{Running, Site, eventually};

thread_local!(static CPU: OnceCell<Tracer<'static, fn() -> u64>> = const { OnceCell::new() });

/// Two threads of process 1 and one of process 2 take turns, and a sleeper never runs.
const THREADS: [(u32, u32, &str); 4] = [(1, 1, "a"), (1, 2, "b"), (2, 1, "c"), (3, 1, "sleeper")];

fn now() -> u64 {
    static TIME: AtomicU64 = AtomicU64::new(0);
    TIME.fetch_add(1, SeqCst)
}

extern "C" fn describe() {
    use ThreadState::{Ready, Running, Sleep};
    CPU.with(|cpu| {
        let cpu = cpu.get().unwrap();
        for ((pid, tid, name), state) in THREADS.into_iter().zip([Running, Ready, Ready, Sleep]) {
            trace!(cpu, ev::thread_info(pid, tid, 10, TaskKind::Thread, name));
            trace!(cpu, ev::thread_state(pid, tid, state));
        }
    });
}

fn round(cpu: &Tracer<'static, fn() -> u64>) {
    for index in 0..3 {
        let [(pid, tid, _), (next_pid, next_tid, _)] = [THREADS[index], THREADS[(index + 1) % 3]];
        trace!(cpu, of = [(pid, tid)], ev::call_enter(pid * 10 + tid, 0, 0));
        trace!(cpu, of = [(pid, tid)], ev::call_exit(pid * 10 + tid, 0));
        trace!(cpu, ev::thread_switch(pid, tid, ThreadState::Ready, next_pid, next_tid));
    }
}

/// What the test asks of the kernel.
#[derive(Default)]
struct Wishes {
    /// Start, log one round, and stop.
    sample: AtomicBool,
    end: AtomicBool,
}

/// Runs a kernel in the file `ram`. It boots with logging stopped.
fn with_kernel(test: impl FnOnce(&Site, &Wishes)) {
    struct EndOnPanicToo<'a>(&'a AtomicBool);
    impl Drop for EndOnPanicToo<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }

    let (site, wishes) = (Site::new(), Wishes::default());
    let ram = File::create_new(site.path("ram")).unwrap();
    ram.set_len(4 << 20).unwrap();
    let map = Box::leak(Box::new(MmapRaw::map_raw(&ram).unwrap()));
    // SAFETY: the mapping is aligned, never unmapped, and used only as this pool.
    let region = unsafe { Region::from_raw(map.as_mut_ptr(), map.len()) };
    let geometry = Geometry { rings: 1, chunks: 30, chunk_bytes: 128 << 10 };
    let config = Config::new("rtos", &[kernel::SCHEMA], geometry, &now);
    let mut config = config.kernel(Box::leak(Box::<Switches>::default()), describe);
    config.mailbox = true;
    let mut pool = Pool::create(region, &config).unwrap();
    pool.stop(now());
    let tracer = Tracer::new(pool.writer(Owner::cpu(0, 0)).unwrap(), pool.switches(), now as _);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            CPU.with(|cpu| {
                let cpu = cpu.get_or_init(|| tracer);
                while !wishes.end.load(SeqCst) {
                    pool.poll_mailbox(now());
                    round(cpu);
                    if wishes.sample.swap(false, SeqCst) {
                        pool.start(now());
                        round(cpu);
                        pool.stop(now());
                    }
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
        });
        let _end = EndOnPanicToo(&wishes.end);
        test(&site, &wishes);
    });
}

/// The calls in a trace, each once. A call's number says which thread made it.
fn calls(site: &Site) -> Vec<u64> {
    let lines = site.run("print --json --event call_enter trace.hvt").text();
    let number = |line| serde_json::from_str::<Value>(line).unwrap()["fields"]["number"].as_u64();
    let numbers: std::collections::BTreeSet<_> = lines.lines().filter_map(number).collect();
    numbers.into_iter().collect()
}

fn record(site: &Site, flags: &str) {
    site.run(&format!("record --pool ram --max-chunks 2 {flags}")).text();
}

#[test]
fn a_recording_starts_it_with_a_filter_and_puts_everything_back() {
    with_kernel(|site, _| {
        record(site, "--tasks 1/2,2 --save-config saved.toml");
        assert_eq!(calls(site), [12, 21]);
        let summary = site.run("summary --json trace.hvt");
        assert!(summary.stderr.contains("only for tasks 1/2,2"), "{}", summary.stderr);
        let summary = summary.json();
        let of = |key| summary["vcpus"].as_array().unwrap().iter().map(move |it| &it[key]);
        let mut names: Vec<_> = of("name").filter_map(Value::as_str).collect();
        names.sort();
        assert_eq!(names, ["a", "b", "c", "sleeper"]);
        // A task that is filtered out still has its time; one that logs nothing has its state.
        assert_eq!(of("running").filter(|ticks| ticks.as_u64() > Some(0)).count(), 3);
        assert_eq!(of("blocked").filter(|ticks| ticks.as_u64() > Some(0)).count(), 1);

        let kernel = &site.run("mask --pool ram --json").json()["providers"][0];
        assert!(kernel["logging"] == false && kernel["tasks"].is_null(), "{kernel}");
        std::fs::remove_file(site.path("trace.hvt")).unwrap();
        site.run("record --config saved.toml").text();
        assert_eq!(calls(site), [12, 21]);
    });
}

#[test]
fn an_agent_sets_the_same_filters() {
    with_kernel(|site, _| {
        let mut agent = Running::start(&mut site.command("agent --listen 0 --pool ram"));
        let remote = format!("--remote {}", agent.message("listening on "));
        let shown = site.run(&format!("mask --pool ram --tasks -1/1 --logging on {remote}")).text();
        assert!(shown.contains("tasks -1/1") && !shown.contains("logging off"), "{shown}");
        // It is running already, and must say again what exists.
        record(site, &format!("--from-now {remote}"));
        assert_eq!(calls(site), [12, 21]);
        assert!(site.run("summary trace.hvt").text().contains("sleeper"));
        record(site, &format!("--tasks -2 --events -call_exit {remote}"));
        assert_eq!(calls(site), [12]);
        assert!(!site.run("print trace.hvt").text().contains("call_exit"));
    });
}

#[test]
fn the_kernel_may_start_flush_and_end_a_recording_that_waits() {
    with_kernel(|site, wishes| {
        let recorder = site.record("--pool ram --logging off --tasks 1/1 --ring");
        wishes.sample.store(true, SeqCst);
        recorder.finish().text();
        assert_eq!(calls(site), [11]);

        std::fs::remove_file(site.path("trace.hvt")).unwrap();
        let _recorder = site.record("--pool ram --logging off --tasks 2 --wait --flush 1h");
        wishes.sample.store(true, SeqCst);
        eventually(|| site.run("print trace.hvt").stdout.matches("thread_switch").count() == 3);
        assert_eq!(calls(site), [21]);
    });
}

#[test]
fn bad_filters_are_refused() {
    with_kernel(|site, _| {
        assert!(site.run("mask --pool ram --tasks shell").error().contains("names no task"));
        let _process = site.flood("overwrite", 8, "pause=after");
        for flags in ["mask flood --tasks 1", "record flood --logging off"] {
            assert!(site.run(flags).error().contains("only a kernel's pool"));
        }
    });
}
