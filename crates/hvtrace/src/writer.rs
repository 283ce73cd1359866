//! The one writer of a ring.
//!
//! Every position is kept here, in private memory. Of the pool the writer reads only the reader's
//! cursor, and only to choose between "full" and "not full".

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize, compiler_fence};

use crate::commit::{NO_EPOCH, TOO_MANY_WORDS, can_append, fixed_step, record_words, step};
use crate::hooks::Hooks;
use crate::layout::{Ring, chunk, cursor, descriptor, record};
use crate::region::{Word, fence, split};
use crate::{Owner, Policy, Region, store};

/// Sleeps briefly under [`Policy::Wait`], and returns how many microseconds passed.
pub type Pause = extern "C" fn() -> u32;

/// The gate while an event is being written.
const BUSY: usize = 0;
/// After memory has run out, it is asked for again once in this many dropped events.
const DROPS_BETWEEN_TRIES: u64 = 1024;

/// The one writer of a ring.
///
/// It can move to another CPU or thread but not be shared with one. An interrupt or signal
/// handler may use the writer of the code it interrupted: if that was in the middle of an event,
/// the inner event is dropped and counted.
// The first five fields are an interface: the C header's inline code repeats `Writer::write`.
#[derive(Debug)]
#[repr(C)]
pub struct Writer<'a> {
    /// The open chunk, whose first word is the shared copy of `commit`.
    chunk: Cell<*const Word>,
    /// Words used in the open chunk, shifted left by 16, plus the number of events in it.
    commit: Cell<usize>,
    /// The high half of the time at the last mark, or `NO_EPOCH`.
    epoch: AtomicUsize,
    /// The highest `commit` that fits a chunk, or `BUSY`. So one comparison finds both a full
    /// chunk and a ring entered twice. Whoever takes it owns the `Cell`s.
    gate: AtomicUsize,
    /// Always 1. The C library has writers of its own too, and tells them apart by this.
    is_rust: usize,

    ring: Ring<'a>,
    policy: Policy,
    pause: Option<Pause>,
    hooks: Hooks,
    owner: Owner,
    /// The number of the next chunk to open.
    head: Cell<u32>,
    /// Events in the chunks before the open one.
    stored: Cell<u64>,
    dropped: Cell<u64>,
    /// Entries in the descriptor's journal of drops.
    drop_reports: Cell<u32>,
    /// Events dropped because the gate was busy, and how many of them `dropped` includes.
    nested: AtomicU32,
    nested_counted: Cell<u32>,
    /// The last wait timed out, and the reader has made no room since.
    gave_up: Cell<bool>,
    /// The next chunk could not be given memory.
    lacks_memory: Cell<bool>,
}

// SAFETY: `chunk` points into `ring`, which is `Send`.
unsafe impl Send for Writer<'_> {}

const _: () = {
    use core::mem::offset_of;
    assert!(offset_of!(Writer, chunk) == 0 && chunk::COMMIT == 0);
    assert!(offset_of!(Writer, commit) == size_of::<usize>());
    assert!(offset_of!(Writer, epoch) == 2 * size_of::<usize>());
    assert!(offset_of!(Writer, gate) == 3 * size_of::<usize>());
    assert!(offset_of!(Writer, is_rust) == 4 * size_of::<usize>());
};

impl<'a> Writer<'a> {
    pub(crate) fn new(ring: Ring<'a>, policy: Policy, pause: Option<Pause>, owner: Owner) -> Self {
        let full = ring.geometry.chunk_words() << 16;
        ring.descriptor.store_all(descriptor::OWNER, &owner.encode());
        Self {
            // Never used: no event fits after a full commit.
            chunk: Cell::new(core::ptr::null()),
            commit: Cell::new(full),
            epoch: AtomicUsize::new(NO_EPOCH),
            gate: AtomicUsize::new(full | 0xffff),
            is_rust: 1,
            ring,
            policy,
            pause,
            hooks: Hooks::default(),
            owner,
            head: Cell::new(0),
            stored: Cell::new(0),
            dropped: Cell::new(0),
            drop_reports: Cell::new(0),
            nested: AtomicU32::new(0),
            nested_counted: Cell::new(0),
            gave_up: Cell::new(false),
            lacks_memory: Cell::new(false),
        }
    }

    #[cfg(feature = "process")]
    pub(crate) fn with_hooks(self, hooks: Hooks) -> Self {
        Self { hooks, ..self }
    }

    /// Hands the ring on. The next event opens a new chunk; sequence numbers carry on.
    pub fn set_owner(&mut self, owner: Owner) {
        self.owner = owner;
        self.ring.descriptor.store_all(descriptor::OWNER, &owner.encode());
        self.commit.set(self.ring.geometry.chunk_words() << 16 | self.commit.get() & 0xffff);
    }

    /// Logs one event, whatever the switches say. [`events!`](crate::events) writes the calls.
    ///
    /// `fixed` holds the packed fixed-size fields. `tails` are the string and bytes
    /// fields. `now` is called once the ring is held, so that times in a ring never step back.
    #[inline(always)]
    #[doc(hidden)]
    pub fn write<const N: usize, const M: usize>(
        &self,
        id: u16,
        now: impl FnOnce() -> u64,
        fixed: [u32; N],
        tails: [&[u8]; M],
    ) {
        // An interrupt between these two lines runs to its end and leaves the gate as it was.
        let gate = self.gate.load(Relaxed);
        self.gate.store(BUSY, Relaxed);
        // Partner: the fence in `finish`, in the code that this interrupts or is interrupted by.
        compiler_fence(SeqCst);

        let time = now();
        let (chunk, commit) = (self.chunk.get(), self.commit.get());
        let words = record_words(N, &tails);
        let next = if M == 0 { fixed_step::<N>(commit) } else { step(commit, words) };
        if can_append(next, gate, time, self.epoch.load(Relaxed)) {
            let header = [record::header(id, words), time as u32];
            // SAFETY: the record fits, as just checked.
            unsafe { self.finish(gate, (chunk, commit, next), header, &fixed, &tails) }
        } else {
            self.write_slowly(fixed, id, time, gate, tails);
        }
    }

    /// Out of line and last, so that the fast path saves no registers for it.
    #[cold]
    #[inline(never)]
    fn write_slowly<const N: usize, const M: usize>(
        &self,
        fixed: [u32; N],
        id: u16,
        time: u64,
        gate: usize,
        tails: [&[u8]; M],
    ) {
        let words = record_words(N, &tails);
        // SAFETY: `write` took `gate`, and `make_room` says whether the record fits.
        unsafe {
            if self.make_room(gate, time, words) {
                let place = (self.chunk.get(), self.commit.get(), step(self.commit.get(), words));
                self.finish(gate, place, [record::header(id, words), time as u32], &fixed, &tails);
            }
        }
    }

    /// Stores a record in `chunk` at `commit`, commits `next`, and gives the gate back.
    ///
    /// # Safety
    /// The caller took `gate`, and the record fits the open chunk.
    #[inline(always)]
    unsafe fn finish(
        &self,
        gate: usize,
        (chunk, commit, next): (*const Word, usize, usize),
        header: [u32; 2],
        fixed: &[u32],
        tails: &[&[u8]],
    ) {
        // SAFETY: the record fits, and `open_chunk` checked that the whole chunk is writable.
        unsafe {
            // A chunk has fewer than 2^14 events, so one shift gives the offset in bytes.
            let start = chunk.byte_add((commit >> 14) * (size_of::<Word>() / 4));
            store::store_record(start, header, fixed);
            let mut at = start.add(record::HEADER_WORDS + fixed.len());
            for bytes in tails {
                (*at).store((bytes.len() as u32).to_le(), Relaxed);
                store::store_bytes(at.add(1), bytes);
                at = at.add(1 + bytes.len().div_ceil(4));
            }
            // Partner: the reader's load of the commit word.
            (*chunk).store((next as u32).to_le(), Release);
        }
        self.commit.set(next);
        // Partner: the fence in `write`.
        compiler_fence(SeqCst);
        self.gate.store(gate, Relaxed);
    }

    /// The slow path: opens a chunk if need be, and writes a mark.
    ///
    /// If it returns true, a record of `words` words (header included) now fits, and the caller
    /// must read `chunk` and `commit` again, write the record and restore the gate. If false, the
    /// event has been counted as lost and the caller does nothing more.
    ///
    /// # Safety
    /// `gate` is what the caller has just read from the gate before setting it to 0.
    #[cold]
    #[inline(never)]
    #[doc(hidden)]
    pub unsafe fn make_room(&self, gate: usize, time: u64, words: usize) -> bool {
        if gate == BUSY {
            self.count_nested();
            return false;
        }
        let needed = record::MARK_WORDS + words.min(TOO_MANY_WORDS);
        let fits_after = |used: usize| used + needed <= self.ring.geometry.chunk_words();
        let has_room =
            fits_after(self.commit.get() >> 16) || fits_after(chunk::RECORDS) && self.open_chunk();

        // Set before `nested` is read, so that a later nested drop still asks for its mark.
        self.epoch.store(if has_room { (time >> 32) as usize } else { NO_EPOCH }, Relaxed);
        compiler_fence(SeqCst);
        self.count_drops(time, u64::from(!has_room));
        if has_room {
            self.write_mark(time);
        } else {
            // Partner: the fence in `write`.
            compiler_fence(SeqCst);
            self.gate.store(gate, Relaxed);
        }
        has_room
    }

    /// Runs without the gate, perhaps inside another call of itself, so it uses no `Cell`.
    fn count_nested(&self) {
        #[cfg(target_has_atomic = "32")]
        self.nested.fetch_add(1, Relaxed);
        #[cfg(not(target_has_atomic = "32"))]
        self.nested.store(self.nested.load(Relaxed).wrapping_add(1), Relaxed);
        self.epoch.store(NO_EPOCH, Relaxed);
        loop {
            let nested = self.nested.load(Relaxed);
            // Partner: `RingReader::drops`.
            self.ring.descriptor.store_release(descriptor::NESTED, nested);
            // Again if a deeper interrupt published a newer count just before that store.
            compiler_fence(SeqCst);
            if self.nested.load(Relaxed) == nested {
                break;
            }
        }
    }

    /// Publishes drops at once, since there may never be another event to carry a mark.
    fn count_drops(&self, time: u64, now_dropped: u64) {
        let nested = self.nested.load(Relaxed);
        let new = now_dropped + u64::from(nested.wrapping_sub(self.nested_counted.replace(nested)));
        if new == 0 {
            return;
        }
        self.dropped.set(self.dropped.get().wrapping_add(new));
        let ([low, high], [time_low, time_high]) = (split(self.dropped.get()), split(time));
        let report = self.drop_reports.replace(self.drop_reports.get().wrapping_add(1));
        let entry = [low, high, time_low, time_high, nested];
        self.ring.drops().publish(report, |slot| slot.store_all(0, &entry));
    }

    /// The mark becomes visible with the event that follows it.
    fn write_mark(&self, time: u64) {
        let commit = self.commit.get();
        let stored = self.stored.get().wrapping_add(commit as u64 & 0xffff);
        let counts = [split(time), split(stored), split(self.dropped.get())];
        let open = self.ring.chunk(self.head.get() + self.ring.geometry.chunks - 1);
        open.store(commit >> 16, record::MARK);
        open.store_all((commit >> 16) + 1, counts.as_flattened());
        self.commit.set(commit + (record::MARK_WORDS << 16));
    }

    fn open_chunk(&self) -> bool {
        let (number, geometry) = (self.head.get(), self.ring.geometry);
        let new = self.ring.chunk(number);
        if new.atomics().len() != geometry.chunk_words() || !self.may_reuse(number) {
            return false;
        }
        if number < geometry.chunks && !self.give_memory(new) {
            return false;
        }
        self.head.set(geometry.after(number, 1));
        if self.head.get() == 0 {
            self.ring.descriptor.store(descriptor::WRAPPED, 1);
        }
        // Closes the last chunk. Partner: the reader's first load of the head.
        self.ring.descriptor.store_release(descriptor::HEAD, self.head.get());
        // Partner: the reader's fence after its copy. If it copied any word stored from here on,
        // it then sees the new head and throws the copy away.
        fence(Release);
        new.store(chunk::COMMIT, 0);
        new.store_all(chunk::OWNER, &self.owner.encode());
        // Partner: the reader's load of the tag, which keeps it from the old commit word.
        new.store_release(chunk::TAG, number + 1);

        self.stored.set(self.stored.get().wrapping_add(self.commit.get() as u64 & 0xffff));
        self.chunk.set(new.atomics().as_ptr());
        self.commit.set(chunk::RECORDS << 16);
        true
    }

    /// Prepares a chunk for its first use, and returns whether it can be written.
    fn give_memory(&self, chunk: Region<'_>) -> bool {
        let Some(give_memory) = self.hooks.give_memory else { return true };
        if self.lacks_memory.get() && !self.dropped.get().is_multiple_of(DROPS_BETWEEN_TRIES) {
            return false;
        }
        self.lacks_memory.set(!give_memory(chunk));
        !self.lacks_memory.get()
    }

    /// Whether the policy lets chunk `number` take its slot.
    fn may_reuse(&self, number: u32) -> bool {
        let limit_us = match self.policy {
            Policy::Overwrite => return true,
            Policy::Wait { limit_us } if !self.gave_up.get() => limit_us,
            Policy::Wait { .. } | Policy::Discard => 0,
        };
        let mut patience_us = limit_us;
        loop {
            // Partner: `RingReader::release`, whose copies are complete by then.
            let cursor = self.ring.cursor.load_acquire(cursor::CHUNK);
            let is_free = self.ring.geometry.distance(cursor, number) < self.ring.geometry.chunks;
            match self.pause {
                Some(pause) if !is_free && patience_us > 0 => {
                    patience_us = patience_us.saturating_sub(pause().max(1));
                    if patience_us == 0 && self.keeps_waiting() {
                        patience_us = limit_us;
                    }
                }
                _ => {
                    self.gave_up.set(!is_free);
                    return is_free;
                }
            }
        }
    }

    fn keeps_waiting(&self) -> bool {
        self.hooks.keeps_waiting.is_some_and(|keeps_waiting| keeps_waiting(self.hooks.pool))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{Config, Geometry, Item, Pool, PoolReader, Region, RingReader, Take};

    /// Reaching the wrap by logging would take 2^31 chunks.
    #[test]
    fn chunk_numbers_wrap() {
        let memory = [const { AtomicU32::new(0) }; 8192];
        let geometry = Geometry { rings: 1, chunks: 3, chunk_bytes: 128 };
        let config = Config::new("wrap", &[], geometry, &|| 0);
        let mut pool = Pool::create(Region::new(&memory), &config).unwrap();
        let writer = pool.writer(Owner::None).unwrap();
        writer.head.set(geometry.wrap() - 5);
        let reader = PoolReader::open(Region::new(&memory)).unwrap();
        let count = |ring: &mut RingReader| {
            let (mut buffer, mut events) = ([0; 256], 0);
            while let Some(piece) = ring.read(Take::All, &mut buffer) {
                for item in piece.items() {
                    if let Item::Event(event) = item {
                        assert_eq!(event.time, event.seq);
                        events += 1;
                    }
                }
            }
            events
        };
        let mut follower = reader.oldest(0).unwrap();
        for seq in 0..12 {
            writer.write(1, || seq, [0; 15], []); // Fills a chunk.
            assert_eq!(count(&mut follower), 1);
            assert_eq!(count(&mut reader.oldest(0).unwrap()), (seq + 1).min(3));
        }
    }
}
