//! Fills each track's next buffer on other threads while the caller uses the present one.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use hvtrace_model::{Batch, Trace};

/// Items held for all tracks together, in each of two sets of buffers.
const BUFFERED_ITEMS: usize = 1 << 16;

/// One thread merges and analyses, and more than a few cannot keep it busier.
const MOST_WORKERS: usize = 4;

/// Enough items of one track to be worth a hand-over between threads.
pub(crate) fn items_per_buffer(trace: &Trace) -> usize {
    (BUFFERED_ITEMS / trace.tracks().len().max(1)).clamp(256, 16_384)
}

/// The reading of one track.
pub(crate) trait Job: Send + 'static {
    type Buffer: Default + Send + 'static;

    /// Replaces the buffer's contents. `scratch` belongs to the thread, so it stays in its cache.
    fn fill(&mut self, buffer: &mut Self::Buffer, scratch: &mut Batch);
}

enum Slot<J: Job> {
    Waiting(J, J::Buffer),
    Busy,
    Filled(J, J::Buffer),
    Panicked(Box<dyn std::any::Any + Send>),
}

struct State<J: Job> {
    slots: Vec<Slot<J>>,
    /// The tracks whose slot is `Waiting`. The one that has waited longest is first.
    queue: VecDeque<usize>,
    sleepers: usize,
    closed: bool,
}

struct Shared<J: Job> {
    state: Mutex<State<J>>,
    changed: Condvar,
}

type Guard<'a, J> = MutexGuard<'a, State<J>>;

impl<J: Job> Shared<J> {
    fn lock(&self) -> Guard<'_, J> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, mut state: Guard<'a, J>) -> Guard<'a, J> {
        state.sleepers += 1;
        state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        state.sleepers -= 1;
        state
    }

    /// Waking costs a system call even with nobody asleep.
    fn wake(&self, state: &State<J>) {
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    /// Runs the job at `position` in the queue, with the lock released.
    fn run<'a>(
        &'a self,
        mut state: Guard<'a, J>,
        position: usize,
        scratch: &mut Batch,
    ) -> Guard<'a, J> {
        let track = state.queue.remove(position).expect("the caller saw it under this lock");
        let Slot::Waiting(mut job, mut buffer) =
            std::mem::replace(&mut state.slots[track], Slot::Busy)
        else {
            unreachable!("only waiting tracks are queued");
        };
        drop(state);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| job.fill(&mut buffer, scratch)));
        let mut state = self.lock();
        state.slots[track] = outcome.map_or_else(Slot::Panicked, |()| Slot::Filled(job, buffer));
        self.wake(&state);
        state
    }
}

pub(super) struct Prefetch<J: Job> {
    shared: Arc<Shared<J>>,
    workers: Vec<JoinHandle<()>>,
    scratch: Batch,
}

impl<J: Job> Prefetch<J> {
    pub fn new(jobs: impl Iterator<Item = J>, workers: usize) -> Self {
        let slots: Vec<_> = jobs.map(|job| Slot::Waiting(job, J::Buffer::default())).collect();
        let workers = workers.min(MOST_WORKERS).min(slots.len());
        let state = State { queue: (0..slots.len()).collect(), slots, sleepers: 0, closed: false };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        // A thread that cannot start only costs speed: `swap` does what nobody else has taken.
        let workers = (0..workers)
            .filter_map(|_| {
                let shared = Arc::clone(&shared);
                thread::Builder::new().name("decode".into()).spawn(move || work(&shared)).ok()
            })
            .collect();
        Self { shared, workers, scratch: Batch::default() }
    }

    /// Exchanges a spent buffer for the track's next one.
    pub fn swap(&mut self, track: usize, spent: &mut J::Buffer) {
        let mut state = self.shared.lock();
        let mut was_ready = true;
        loop {
            match std::mem::replace(&mut state.slots[track], Slot::Busy) {
                Slot::Filled(job, filled) => {
                    state.slots[track] = Slot::Waiting(job, std::mem::replace(spent, filled));
                    state.queue.push_back(track);
                    // Many tracks mean small buffers: a worker that keeps up is woken for several.
                    if !was_ready || state.queue.len() > state.slots.len() / 8 {
                        self.shared.wake(&state);
                    }
                    return;
                }
                Slot::Panicked(cause) => {
                    drop(state);
                    panic::resume_unwind(cause);
                }
                unfinished => state.slots[track] = unfinished,
            }
            was_ready = false;
            // Help rather than sleep: with this track if nobody has it, else with any.
            let own = state.queue.iter().position(|&queued| queued == track);
            state = match own.or((!state.queue.is_empty()).then_some(0)) {
                Some(position) => self.shared.run(state, position, &mut self.scratch),
                None => self.shared.wait(state),
            };
        }
    }
}

fn work<J: Job>(shared: &Shared<J>) {
    let mut scratch = Batch::default();
    let mut state = shared.lock();
    while !state.closed {
        let idle = state.queue.is_empty();
        state = if idle { shared.wait(state) } else { shared.run(state, 0, &mut scratch) };
    }
}

impl<J: Job> Drop for Prefetch<J> {
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.changed.notify_all();
        for worker in self.workers.drain(..) {
            // A job's panic was caught and is in its slot, so there is nothing to pass on.
            let _ = worker.join();
        }
    }
}
