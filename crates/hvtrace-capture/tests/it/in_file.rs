//! A kernel's pool in the middle of a file, as in an emulator's RAM.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hvtrace::kernel::{self, ev};
use hvtrace::{Config, Geometry, Owner, Policy, Pool, Region, Switches, Tracer, trace};
use hvtrace_capture::{FileSink, Filter, Plan, Recorder, Sources};
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Activity, Place};
use memmap2::MmapRaw;
use tempfile::NamedTempFile;

const SCHEMA: &str = "group 0 sched\nevent 1 run sched\nfield vm u32\nmeans running(vm = vm)\n";
const OFFSET: usize = 0x1_0040;

fn with_machine(mailbox: bool, test: impl FnOnce(&mut Pool<'_>, Sources)) {
    let ram = NamedTempFile::new().unwrap();
    ram.as_file().set_len(1 << 18).unwrap();
    let (map, switches) = (MmapRaw::map_raw(ram.as_file()).unwrap(), Switches::new());
    // SAFETY: the range is aligned, inside `map`, and used only as this pool.
    let region = unsafe { Region::from_raw(map.as_mut_ptr().add(OFFSET), 1 << 17) };
    let geometry = Geometry { rings: 2, chunks: 4, chunk_bytes: 1024 };
    let mut config = Config::new("kernel", &[SCHEMA], geometry, &|| 0).private(&switches);
    extern "C" fn describe() {}
    if mailbox {
        config.schema = &[kernel::SCHEMA];
        config = config.kernel(&switches, describe);
    }
    (config.mailbox, config.policy, config.page_bytes) = (mailbox, Policy::Discard, 64);
    let mut sources = Sources::default();
    sources.pools.push(format!("{}@{OFFSET:#x}", ram.path().display()));
    test(&mut Pool::create(region, &config).unwrap(), sources);
}

#[test]
fn a_masked_stretch_is_a_gap_on_every_cpu() {
    with_machine(false, |pool, sources| {
        let cpus = [3, 7].map(|cpu| pool.writer(Owner::cpu(cpu, 0)).unwrap());
        let (plan, trace) = (Plan { sources, ..Plan::default() }, NamedTempFile::new().unwrap());
        let sink = FileSink::new(trace.reopen().unwrap(), plan.compress).unwrap();
        let recorder = Recorder::start(&plan, sink).unwrap();
        cpus[0].write(1, || 10, [1], []);
        pool.set_mask(0, 20);
        pool.set_mask(1, 30);
        cpus[0].write(1, || 40, [2], []);
        pool.close();
        assert_eq!(recorder.run(|_| false).unwrap().events, 2);

        let trace = hvtrace_formats::open(trace.path(), &Default::default()).unwrap();
        assert!(trace.tracks().iter().all(|track| matches!(track.place, Place::Cpu(3 | 7))));
        assert_eq!(trace.sources()[0].properties["mask"].matches("from tick").count(), 2);
        let mut seen = Vec::new();
        trace.activities(|origin, time, activity| {
            let is_gap = matches!(activity, Activity::GapBegin | Activity::GapEnd);
            seen.push((time, origin.cpu, is_gap));
        });
        let gaps = [(20, 3, true), (20, 7, true), (30, 3, true), (30, 7, true)];
        assert_eq!(seen, [&[(10, 3, false)], &gaps[..], &[(40, 3, false)]].concat());
    });
}

#[test]
fn the_mask_changes_through_the_mailbox_or_not_at_all() {
    let filter = Filter { groups: vec!["none".into()], ..Filter::default() };
    with_machine(true, |pool, mut sources| {
        // Without its offset, the pool is searched for.
        sources.pools[0] = sources.pools[0].rsplit_once('@').unwrap().0.into();
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !pool.poll_mailbox(5) && !is_done.load(Ordering::Relaxed) {
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
            let providers = sources.list(&filter);
            is_done.store(true, Ordering::Relaxed);
            assert_eq!(providers.unwrap()[0].mask, 0);
        });
        assert_eq!(pool.switches().mask(), 0);
    });
    with_machine(false, |pool, sources| {
        assert!(sources.list(&filter).unwrap_err().to_string().contains("takes no mask changes"));
        assert_eq!(pool.switches().mask(), u64::MAX);
    });
}

/// `cargo test` builds the example, unless it is given `--test`.
#[test]
fn the_example_captures_one_process() {
    with_machine(true, |pool, sources| {
        pool.stop(0);
        let cpu = Tracer::new(pool.writer(Owner::cpu(0, 0)).unwrap(), pool.switches(), || 1);
        let (tests, out) = (std::env::current_exe().unwrap(), NamedTempFile::new().unwrap());
        let mut example = std::process::Command::new(tests.with_file_name("../examples/capture"));
        let mut example =
            example.args([&sources.pools[0], "7", "20"]).arg(out.path()).spawn().unwrap();
        while example.try_wait().unwrap().is_none() {
            pool.poll_mailbox(0);
            trace!(cpu, of = [(7, 1)], ev::call_enter(1, 0, 0));
            trace!(cpu, of = [(8, 1)], ev::call_exit(1, 0));
            trace!(cpu, of = [(7, 1)], ev::user_end());
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(example.wait().unwrap().success() && pool.switches().settings().stopped);
        let mut calls = 0;
        hvtrace_formats::open(out.path(), &Default::default()).unwrap().activities(|_, _, it| {
            assert!(!matches!(it, Activity::CallEnd | Activity::SpanEnd));
            calls += u32::from(matches!(it, Activity::CallBegin(_)));
        });
        assert!(calls >= 20);
    });
}
