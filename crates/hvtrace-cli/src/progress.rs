//! A line on standard error that shows a long command is alive. Terminals only.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::output::is_smart_terminal;
use crate::render::escape;

/// Quick commands never show the line.
const QUIET_START: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

/// Relaxed everywhere: it changes only under the lock of standard error.
static SHOWN: AtomicBool = AtomicBool::new(false);

/// What removes the line, if it is there. Call it with standard error locked.
pub(crate) fn eraser() -> &'static str {
    if SHOWN.swap(false, Ordering::Relaxed) { ERASE_LINE } else { "" }
}

/// Shows a text and the time taken, until it is dropped. Drop it before printing results.
pub struct Progress(Option<(mpsc::Sender<String>, JoinHandle<()>)>);

impl Progress {
    /// Starts with a text such as `Reading`.
    pub fn start(text: &str) -> Self {
        if !is_smart_terminal(&io::stderr()) {
            return Self(None);
        }
        let (sender, updates) = mpsc::channel();
        let text = text.to_owned();
        let painter = thread::Builder::new().spawn(move || paint(text, &updates));
        Self(painter.ok().map(|painter| (sender, painter)))
    }

    /// Replaces the text. Call it a few times a second at most.
    pub fn set(&self, text: impl FnOnce() -> String) {
        if let Some((sender, _)) = &self.0 {
            // The painter lives until `drop`.
            let _ = sender.send(text());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, painter)) = self.0.take() {
            drop(sender);
            let _ = painter.join();
        }
    }
}

fn paint(mut text: String, updates: &mpsc::Receiver<String>) {
    let start = Instant::now();
    loop {
        match updates.recv_timeout(REDRAW) {
            Ok(update) => text = update,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if start.elapsed() >= QUIET_START {
            let mut stderr = io::stderr().lock();
            SHOWN.store(true, Ordering::Relaxed);
            let seconds = start.elapsed().as_secs_f64();
            let _ = write!(stderr, "{ERASE_LINE}{} ({seconds:.1} s)", escape(&text));
        }
    }
    let mut stderr = io::stderr().lock();
    let _ = stderr.write_all(eraser().as_bytes());
}
