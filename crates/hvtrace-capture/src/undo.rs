//! Puts the machine back as it was, also where a panic does not unwind.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

type Action = (u64, Box<dyn FnOnce() + Send>);

/// Oldest first.
static PENDING: Mutex<Vec<Action>> = Mutex::new(Vec::new());

/// An action that runs once: when this is dropped, or before a panic on any thread aborts the
/// process, as it does in the static binaries.
#[must_use = "dropping it runs the action"]
pub struct Undo(u64);

impl Undo {
    /// `action` may run on any thread, while the others go on.
    pub fn new(action: impl FnOnce() + Send + 'static) -> Self {
        static HOOK: Once = Once::new();
        static NEXT: AtomicU64 = AtomicU64::new(0);
        if cfg!(panic = "abort") {
            HOOK.call_once(undo_all_at_a_panic);
        }
        // Relaxed: the numbers only have to differ.
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        pending().push((number, Box::new(action)));
        Self(number)
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        let own = pending().extract_if(.., |(number, _)| *number == self.0).next();
        own.into_iter().for_each(|(_, action)| action());
    }
}

fn pending() -> MutexGuard<'static, Vec<Action>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn undo_all_at_a_panic() {
    let tell = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // A second thread that panics must not abort the process before the first has done.
        static UNDOING: Mutex<()> = Mutex::new(());
        let _only_one = UNDOING.lock().unwrap_or_else(PoisonError::into_inner);
        // First, so that the message does not go to a screen that is about to be taken down.
        let all = std::mem::take(&mut *pending());
        all.into_iter().rev().for_each(|(_, action)| action());
        tell(panic);
    }));
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    #[ignore = "another test runs it, in a process of its own"]
    fn panics_without_dropping() {
        undo_all_at_a_panic();
        let say = |word| Undo::new(move || eprint!("[{word}]"));
        drop(say("dropped"));
        let (_older, _newer) = (say("older"), say("newer"));
        let _ = std::thread::spawn(|| panic!("a bug")).join();
    }

    #[test]
    #[ignore = "another test runs it, in a process of its own"]
    fn panics_on_two_threads() {
        std::panic::set_hook(Box::new(|_| std::process::exit(0)));
        undo_all_at_a_panic();
        let _slow = Undo::new(|| {
            std::thread::spawn(|| panic!("the same bug"));
            std::thread::sleep(std::time::Duration::from_millis(200));
            eprint!("[undone]");
        });
        panic!("a bug");
    }

    #[test]
    fn a_second_panic_waits_for_the_undoing() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--ignored", "--nocapture", "panics_on_two_threads"]);
        assert_eq!(child.output().unwrap().stderr, b"[undone]");
    }

    #[test]
    fn a_panic_undoes_what_is_left_once_and_newest_first() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--ignored", "--nocapture", "panics_without_dropping"]);
        let said = String::from_utf8(child.output().unwrap().stderr).unwrap();
        let (before, after) = said.split_once("a bug").unwrap();
        assert!(before.starts_with("[dropped][newer][older]"), "{said}");
        assert!(!after.contains("[older]"), "{said}");
    }
}
