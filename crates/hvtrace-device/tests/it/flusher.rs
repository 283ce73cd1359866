use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hvtrace_device::{Level, Session};
use hvtrace_engine::InTimeOrder;

use crate::support::{Bench, each_transfer, noise};

/// Many times what the ring holds.
const EVENTS: u64 = 100_000;

/// A file whose writes wait for a lock, and fail once the number in it has run out.
struct Faulty(File, Arc<Mutex<usize>>);

impl Write for Faulty {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut room = self.1.lock().unwrap();
        *room = room.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn start(room: usize) -> (Bench, Session, Arc<Mutex<usize>>) {
    let (mut bench, room) = (Bench::new(), Arc::new(Mutex::new(room)));
    (bench.options.ring_bytes, bench.options.patience) = (128 << 10, Duration::from_millis(50));
    let out = Faulty(File::create(bench.path()).unwrap(), Arc::clone(&room));
    let session = Session::to_writer(out, &bench.options).unwrap();
    (bench, session, room)
}

/// Logs `EVENTS` and two more. Waiting 50 ms for each would take over an hour.
fn flood(session: &Session) {
    let timer = session.tracer().device("timer").unwrap();
    (0..EVENTS).for_each(|_| timer.irq(0, Level::Pulse));
}

#[test]
fn a_stalled_flusher_costs_events_which_are_counted() {
    let (bench, session, room) = start(usize::MAX);
    let stall = room.lock().unwrap();
    flood(&session);
    drop(stall);
    let report = session.finish().unwrap();
    let totals = bench.open().activities(|_, _, _| {});
    assert!(report.lost > 0);
    assert_eq!(report.events + report.lost, EVENTS + 2);
    assert_eq!((totals.events(), totals.sum(|tally| tally.lost)), (report.events, report.lost));
}

#[test]
fn a_loss_cuts_a_transfer_short_and_never_splices_it() {
    let ((bench, session, room), data) = (start(usize::MAX), noise(1 << 20));
    let (stall, disk) = (room.lock().unwrap(), session.tracer().device("disk").unwrap());
    disk.memory_write(0, &data);
    drop(stall);
    disk.memory_write(1, &data[1..]);
    session.finish().unwrap();
    let mut cut = Vec::new();
    each_transfer(&bench.open(), |moved| {
        assert!(data[moved.address as usize..].starts_with(&moved.transfer.data));
        cut.extend(moved.transfer.is_cut_short().then_some(moved.address));
    });
    assert!(cut.contains(&0));
}

#[test]
fn a_flusher_that_dies_hangs_nobody_and_is_reported() {
    let (bench, session, _) = start(100 << 10);
    flood(&session);
    assert!(session.finish().unwrap_err().to_string().starts_with("cannot write the trace"));
    assert!(bench.open().activities(|_, _, _| {}).events() > 0);
}

#[test]
fn an_output_that_is_stuck_for_good_does_not_hang_the_end() {
    let (_bench, session, room) = start(usize::MAX);
    let _stall = room.lock().unwrap();
    flood(&session);
    assert_eq!(session.finish().unwrap_err().kind(), io::ErrorKind::TimedOut);
}

#[test]
fn threads_beyond_the_limit_are_counted_and_nothing_is_left_behind() {
    let mut bench = Bench::new();
    (bench.options.threads, bench.options.peers) = (1, 2);
    let session = bench.start();
    let timer = session.tracer().device("timer").unwrap();
    std::thread::scope(|scope| drop(scope.spawn(|| (0..3).for_each(|_| timer.irq(0, Level::Low)))));
    drop(session);
    timer.irq(0, Level::Low);
    let totals = bench.open().activities(|_, _, _| {});
    assert_eq!((totals.events(), totals.sum(|tally| tally.lost)), (1, 3));
    assert_eq!(bench.folder.path().read_dir().unwrap().count(), 1);
}
