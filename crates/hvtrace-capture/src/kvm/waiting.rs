//! Says so when the kernel keeps the recorder waiting.
//!
//! Such a wait cannot be interrupted, and no error can be returned until it is over. So another
//! thread watches the waiting one.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use procfs::FromRead;
use procfs::process::Stat;

use super::proc;

/// Setting up and removing an instance take many short sleeps, none of them near this long.
const PATIENCE: Duration = Duration::from_secs(2);

static TELL: OnceLock<fn(&str)> = OnceLock::new();

/// Has `tell` called, at once and from another thread, when a recording is stuck in the kernel.
pub fn on_long_wait(tell: fn(&str)) {
    TELL.get_or_init(|| tell);
}

/// Runs `work` on this thread, and tells if it is stuck. `purpose` completes "waiting to".
pub(super) fn watched<T>(purpose: &str, work: impl FnOnce() -> T) -> T {
    let (Some(&tell), Ok(thread)) = (TELL.get(), std::fs::read_link("/proc/thread-self")) else {
        return work();
    };
    let thread = PathBuf::from("/proc").join(thread);
    let (working, done) = mpsc::channel();
    std::thread::scope(|scope| {
        // Without the watcher the work is done all the same.
        let _ = std::thread::Builder::new().name("hvtrace-watch".into()).spawn_scoped(
            scope,
            move || {
                if is_stuck(&thread, &done) {
                    tell(&complaint(&thread, purpose));
                }
            },
        );
        let outcome = work();
        drop(working);
        outcome
    })
}

/// Waits until `done` is closed, or until one uninterruptible sleep has outlasted our patience.
fn is_stuck(thread: &Path, done: &Receiver<()>) -> bool {
    let mut switches = None;
    while done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        let before = std::mem::replace(&mut switches, proc::context_switches(thread));
        let is_asleep = Stat::from_file(thread.join("stat")).is_ok_and(|stat| stat.state == 'D');
        if is_asleep && switches == before {
            return true;
        }
    }
    false
}

fn complaint(thread: &Path, purpose: &str) -> String {
    let function = proc::text(thread.join("wchan")).filter(|name| name != "0");
    let place = function.map(|name| format!(", in {name}")).unwrap_or_default();
    format!(
        "the kernel keeps hvtrace waiting to {purpose}{place}. No signal ends such a wait. The \
         usual cause is a real-time thread that never yields, on a CPU where the kernel has work \
         to do for this or another tracer: the wait ends when that thread pauses"
    )
}
