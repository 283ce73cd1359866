//! Survives a mapped file that shrinks, which would otherwise end the process with SIGBUS.
//!
//! While a thread holds a [`Shield`], a page that it cannot read is replaced with zeros and the
//! fault is remembered. Any other SIGBUS goes to whoever handled it before.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering, compiler_fence};

const DOWN: u8 = 0;
const UP: u8 = 1;
const HIT: u8 = 2;

thread_local! {
    /// Shared only with this thread's signal handler; the compiler fences are partners.
    static STATE: AtomicU8 = const { AtomicU8::new(DOWN) };
}

/// The action that ours replaced, and the size of a page.
static BEFORE: OnceLock<(libc::sigaction, usize)> = OnceLock::new();

fn swap_state(new: u8) -> u8 {
    compiler_fence(Ordering::SeqCst);
    let old = STATE.with(|state| state.swap(new, Ordering::Relaxed));
    compiler_fence(Ordering::SeqCst);
    old
}

/// Protects this thread's reads and writes of pools until it is dropped.
pub(super) struct Shield {
    outer: u8,
    of_this_thread: PhantomData<*const ()>,
}

impl Shield {
    pub fn raise() -> Self {
        BEFORE.get_or_init(install);
        Self { outer: swap_state(UP), of_this_thread: PhantomData }
    }

    /// Whether something read since it was raised may have been zeros for want of a file.
    pub fn was_hit(&self) -> bool {
        compiler_fence(Ordering::SeqCst);
        STATE.with(|state| state.load(Ordering::Relaxed)) == HIT
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        swap_state(if self.outer != DOWN && self.was_hit() { HIT } else { self.outer });
    }
}

fn install() -> (libc::sigaction, usize) {
    // SAFETY: a `sigaction` of zeros is valid, and the handler fits `SA_SIGINFO`.
    unsafe {
        let [mut ours, mut before]: [libc::sigaction; 2] = std::mem::zeroed();
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut before);
        (before, libc::sysconf(libc::_SC_PAGESIZE) as usize)
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some((before, page)) = BEFORE.get() else { return };
    let is_shielded = STATE.with(|state| state.load(Ordering::Relaxed)) != DOWN;
    // SAFETY: the kernel passes a valid `info`. Under a shield the only files that this thread
    // maps are pools, whose readers allow any change of contents.
    unsafe {
        if is_shielded && (*info).si_code == libc::BUS_ADRERR {
            let start = (*info).si_addr().map_addr(|address| address / page * page);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if libc::mmap(start, *page, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == start {
                swap_state(HIT);
                return;
            }
        }
    }
    pass_on(before, signal, info, context);
}

/// Does what `before` would have done. Where that is a handler, ours stays installed.
fn pass_on(
    before: &libc::sigaction,
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the action is the kernel's copy of the one before, and its flags say which kind of
    // function it holds. The kernel passes a valid `info`.
    unsafe {
        match before.sa_sigaction {
            // A fault cannot be ignored, but a signal that a process sent can.
            libc::SIG_IGN if (*info).si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if before.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context)
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
