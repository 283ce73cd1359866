//! Lends rings to threads, takes them back when they exit, and cuts forked children off.
//!
//! Logging gets here from signal handlers, so nothing on its path locks or allocates.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize, compiler_fence};
use std::boxed::Box;
use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::sync::OnceLock;

use super::sys::{self, Lock, Mapping};
use crate::hooks::Hooks;
use crate::{Layout, Owner, Pool, Region, Writer};

/// Entry 0 stands for "not started". Entries are never reused, as threads may still hold them.
const MAX_POOLS: usize = 64;
/// So many rings get all their memory at their first event, and cost no system call after it.
/// The others get it a chunk at a time, as hundreds of threads would otherwise take gigabytes.
const WHOLE_RINGS: u32 = 16;

static POOLS: [OnceLock<Live>; MAX_POOLS] = [const { OnceLock::new() }; MAX_POOLS];
static NEXT_POOL: AtomicUsize = AtomicUsize::new(1);
static EXIT_KEY: OnceLock<Result<libc::pthread_key_t, i32>> = OnceLock::new();

// Constant and without destructors, so that a first use registers nothing. Atomic for the sake
// of this thread's signal handlers.
std::thread_local! {
    static RINGS: [AtomicPtr<Slot>; MAX_POOLS] =
        const { [const { AtomicPtr::new(ptr::null_mut()) }; MAX_POOLS] };
    static ATTACHING: AtomicBool = const { AtomicBool::new(false) };
}

/// Aligned so that two threads' writers share no cache line, nor a prefetched pair of them.
#[repr(C, align(128))]
struct Slot {
    writer: UnsafeCell<Writer<'static>>,
    taken: AtomicBool,
}

// SAFETY: only the thread that set `taken` uses `writer`.
unsafe impl Sync for Slot {}

/// A pool that this process has made. Its addresses stay mapped until the process ends.
pub struct Live {
    mapping: &'static Mapping,
    layout: Layout,
    slots: Box<[Slot]>,
    /// The descriptor that holds the producer's lock; -1 once detached.
    fd: AtomicI32,
}

impl Live {
    pub fn is_attached(&self) -> bool {
        self.fd.load(Relaxed) >= 0
    }

    /// Ends all logging to the file, and returns it the first time.
    pub fn detach(&self) -> Option<File> {
        // Before `fd` changes, so that a fork in between still cuts its child off.
        if self.is_attached() {
            self.mapping.replace_with_zeros();
        }
        let fd = self.fd.swap(-1, AcqRel);
        // SAFETY: `register` gave up ownership of the descriptor, and the swap took it.
        (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })
    }

    fn lend(&self) -> Option<&Slot> {
        // Partner: the store in `give_back`.
        let take = |slot: &Slot| !slot.taken.load(Relaxed) && !slot.taken.swap(true, Acquire);
        let (ring, slot) = (0..).zip(&self.slots).find(|(_, slot)| take(slot))?;
        if ring < WHOLE_RINGS {
            // A ring without memory stays taken, so that it is not tried for every event.
            self.mapping.populate(self.layout.ring_bytes(ring)).ok()?;
        }
        // SAFETY: this thread has taken the slot, and its handlers cannot see it yet.
        unsafe { (*slot.writer.get()).set_owner(sys::this_thread()) };
        Some(slot)
    }
}

/// Sets an entry aside for a new pool.
pub fn reserve() -> io::Result<usize> {
    EXIT_KEY.get_or_init(install_handlers).map_err(io::Error::from_raw_os_error)?;
    let index = NEXT_POOL.fetch_add(1, Relaxed);
    (index < MAX_POOLS)
        .then_some(index)
        .ok_or_else(|| io::Error::other("a process can start at most 63 pools"))
}

/// Fills the entry. With `waits_for_recorder`, a wait for room lasts as long as the pool's consumer.
pub fn register(
    index: usize,
    mapping: &'static Mapping,
    mut pool: Pool<'static>,
    file: File,
    waits_for_recorder: bool,
) {
    let layout = *pool.layout();
    let writers = core::iter::from_fn(|| pool.writer(Owner::None));
    let slots = writers.zip(0..).map(|(writer, ring)| {
        let hooks = Hooks {
            give_memory: (ring >= WHOLE_RINGS).then_some(give_memory),
            keeps_waiting: waits_for_recorder.then_some(has_consumer),
            pool: index,
        };
        Slot { writer: UnsafeCell::new(writer.with_hooks(hooks)), taken: AtomicBool::new(false) }
    });
    let slots = slots.collect();
    POOLS[index].get_or_init(|| Live { mapping, layout, slots, fd: file.into_raw_fd().into() });
}

fn give_memory(chunk: Region<'_>) -> bool {
    sys::keeping_errno(|| sys::populate(chunk).is_ok())
}

fn has_consumer(index: usize) -> bool {
    let Some(pool) = live(index) else { return false };
    // The session may end meanwhile, and close the descriptor. Testing a lock harms no other file
    // that has taken its number, and the next call finds -1.
    let fd = pool.fd.load(Relaxed);
    sys::keeping_errno(|| Lock::Consumer.is_held_by_another(&fd).unwrap_or(false))
}

pub fn live(index: usize) -> Option<&'static Live> {
    POOLS.get(index)?.get()
}

/// This thread's writer in a pool. If it cannot have one, an event is counted as lost.
#[inline(always)]
pub fn writer(index: usize) -> *const Writer<'static> {
    // It cannot fail; but unlike `with`, it is inlined across codegen units.
    let slot = RINGS.try_with(|rings| rings[index % MAX_POOLS].load(Relaxed)).unwrap_or_default();
    // The writer is a slot's first field.
    if slot.is_null() { attach(index).cast() } else { slot.cast() }
}

#[cold]
#[inline(never)]
fn attach(index: usize) -> *const Slot {
    let (Some(pool), Some(&Ok(key))) = (live(index), EXIT_KEY.get()) else { return ptr::null() };
    let mut slot = ptr::null_mut();
    if !ATTACHING.with(|attaching| attaching.swap(true, Acquire)) {
        // A handler may have attached since the caller looked.
        slot = RINGS.with(|rings| rings[index].load(Relaxed));
        if slot.is_null()
            && let Some(lent) = sys::keeping_errno(|| pool.lend())
        {
            slot = ptr::from_ref(lent).cast_mut();
            // SAFETY: the key exists. Any value but null makes its destructor run.
            unsafe { libc::pthread_setspecific(key, slot.cast()) };
            // Release, here and below, is for this thread's handlers; the swap is its partner.
            RINGS.with(|rings| rings[index].store(slot, Release));
        }
        ATTACHING.with(|attaching| attaching.store(false, Release));
    }
    if slot.is_null() {
        crate::pool::count_ringless(pool.mapping.region());
    }
    slot
}

fn install_handlers() -> Result<libc::pthread_key_t, i32> {
    let check = |error| if error == 0 { Ok(()) } else { Err(error) };
    let mut key = 0;
    // SAFETY: `key` is writable, and both handlers can run at the times they are given for.
    unsafe {
        check(libc::pthread_key_create(&raw mut key, Some(give_back)))?;
        check(libc::pthread_atfork(None, None, Some(detach_child)))?;
    }
    Ok(key)
}

/// Runs when a thread that has logged exits.
unsafe extern "C" fn give_back(_: *mut c_void) {
    RINGS.with(|rings| {
        for ring in rings {
            // SAFETY: a non-null entry points to a slot in `POOLS`, which is never freed.
            let Some(slot) = (unsafe { ring.swap(ptr::null_mut(), Relaxed).as_ref() }) else {
                continue;
            };
            compiler_fence(SeqCst);
            // SAFETY: this thread has taken the slot, and its handlers can no longer see it.
            unsafe { (*slot.writer.get()).set_owner(Owner::None) };
            // Partner: the swap in `Live::lend`.
            slot.taken.store(false, Release);
        }
    });
}

unsafe extern "C" fn detach_child() {
    POOLS.iter().filter_map(OnceLock::get).for_each(|pool| drop(pool.detach()));
}
