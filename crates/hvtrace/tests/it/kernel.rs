//! A kernel's pool: starting, stopping, flushing, and the filter by task.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;

use hvtrace::kernel::{self, ev};
use hvtrace::{ANY_THREAD, Config, Error, Geometry, Item, Owner, Pool, PoolReader, Region};
use hvtrace::{Settings, Sink, Switches, Take, TaskRule, Tasks, Tracer, trace};

use crate::support::with;

thread_local!(static DESCRIBED: Cell<u32> = const { Cell::new(0) });

extern "C" fn describe() {
    DESCRIBED.set(DESCRIBED.get() + 1);
}

type Cpu<'a> = Tracer<'a, fn() -> u64>;

fn with_pool(is_kernel: bool, test: impl FnOnce(&mut Pool<'_>, Cpu<'_>, PoolReader<'_>)) {
    let (memory, switches) = ([const { AtomicU32::new(0) }; 16384], Switches::new());
    let clock: fn() -> u64 = || 0;
    let geometry = Geometry { rings: 1, chunks: 2, chunk_bytes: 4096 };
    let config = Config::new("rtos", &[kernel::SCHEMA], geometry, &clock).private(&switches);
    let config = if is_kernel { config.kernel(&switches, describe) } else { config };
    let mut pool =
        Pool::create(Region::new(&memory), &with(config, |it| it.mailbox = true)).unwrap();
    let cpu = Tracer::new(pool.writer(Owner::cpu(0, 0)).unwrap(), &switches, clock);
    test(&mut pool, cpu, PoolReader::open(Region::new(&memory)).unwrap());
}

/// The first byte of each event's fields.
fn logged(reader: PoolReader<'_>) -> Vec<u8> {
    let mut buffer = vec![0; reader.piece_bytes()];
    let piece = reader.oldest(0).unwrap().read(Take::All, &mut buffer).unwrap();
    let first = |item| if let Item::Event(event) = item { Some(event.payload[0]) } else { None };
    piece.items().filter_map(first).collect()
}

#[test]
fn a_stop_keeps_the_filters_and_a_start_describes() {
    with_pool(true, |pool, cpu, reader| {
        pool.stop(1);
        pool.set_mask(ev::groups::user.mask(), 2);
        pool.switch_event(ev::user_string::ID, false, 3);
        trace!(cpu, ev::user_numbers(1, 0, 0));
        assert!(!cpu.enabled(ev::groups::user) && reader.flushes() > 0);
        assert_eq!(DESCRIBED.get(), 0);

        pool.start(4);
        assert_eq!(DESCRIBED.get(), 1);
        trace!(cpu, ev::user_numbers(2, 0, 0));
        trace!(cpu, ev::user_string(3, "switched off"));
        trace!(cpu, ev::signal_deliver(4));
        assert_eq!(logged(reader), [2]);
        let stopped = |number| reader.change(number).unwrap().settings.stopped;
        assert_eq!([0, 1, 3, 4].map(stopped), [false, true, true, false]);

        // A reader that arrives later asks for the same settings again.
        reader.request(&reader.settings().unwrap(), 0).unwrap();
        assert!(pool.poll_mailbox(5));
        assert_eq!((DESCRIBED.get(), reader.settings()), (2, Some(cpu.switches().settings())));
    });
}

#[test]
fn only_the_events_of_selected_tasks_are_logged_or_evaluated() {
    with_pool(true, |pool, cpu, reader| {
        trace!(cpu, of = [(1, 1)], ev::signal_deliver(1));
        let rules =
            [TaskRule::process(7), TaskRule::thread(7, 2).excluded(), TaskRule::thread(8, 1)];
        let tasks = Tasks::new(&rules).unwrap();
        reader.request(&with(Settings::new(!0), |it| it.tasks = tasks), 0).unwrap();
        assert!(pool.poll_mailbox(1) && reader.settings().unwrap().tasks.rules().eq(rules));

        let evaluated = Cell::new(0);
        let count = |number| {
            evaluated.set(evaluated.get() + 1);
            number
        };
        let tasks = [(1, 1), (7, 1), (7, 2), (7, ANY_THREAD), (8, 1), (8, 2), (8, ANY_THREAD)];
        for (number, task) in (10..).zip(tasks) {
            trace!(cpu, of = [task], ev::signal_deliver(count(number)));
        }
        trace!(cpu, of = [(1, 1), (8, 1)], ev::signal_deliver(20));
        trace!(cpu, ev::signal_deliver(21));
        pool.set_tasks(Tasks::new(&[TaskRule::process(7).excluded()]).unwrap(), 2);
        trace!(cpu, of = [(7, 1)], ev::signal_deliver(30));
        trace!(cpu, of = [(1, 1)], ev::signal_deliver(31));
        assert_eq!((logged(reader), evaluated.get()), (vec![1, 11, 13, 14, 16, 20, 21, 31], 4));
    });
    assert!(Tasks::new(&[TaskRule::process(1); 8]).is_some_and(|it| it.rules().count() == 8));
    assert!(Tasks::new(&[TaskRule::process(1); 9]).is_none());
}

#[test]
fn another_pool_takes_neither() {
    with_pool(false, |pool, cpu, reader| {
        let stopped = with(Settings::new(!0), |it| it.stopped = true);
        assert_eq!(reader.request(&stopped, 0), Err(Error::NoKernel));
        pool.stop(1);
        assert_eq!(cpu.switches().settings(), reader.settings().unwrap());
    });
}
