//! A line on standard error that shows a long command is alive. Terminals only.

use std::fmt::Write;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use crate::render::escape;

/// Quick commands never show the line.
const QUIET_START: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(200);

static LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes the line off the screen while `write` writes to standard error.
pub fn suspend(write: impl FnOnce()) {
    LINES.suspend(write);
}

/// Shows a text and the time taken, until it is dropped. Drop it before printing results.
pub struct Progress {
    bar: ProgressBar,
    text: Arc<Mutex<String>>,
}

impl Progress {
    /// Starts with a text such as `Reading`.
    pub fn start(text: &str) -> Self {
        let text = Arc::new(Mutex::new(text.to_owned()));
        let bar = LINES.add(ProgressBar::no_length().with_style(style(Arc::clone(&text))));
        if !bar.is_hidden() {
            bar.enable_steady_tick(REDRAW);
        }
        Self { bar, text }
    }

    /// Replaces the text. It is not made unless it will be shown.
    pub fn set(&self, text: impl FnOnce() -> String) {
        if !self.bar.is_hidden()
            && let Ok(mut shown) = self.text.lock()
        {
            *shown = text();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        LINES.remove(&self.bar);
    }
}

fn style(text: Arc<Mutex<String>>) -> ProgressStyle {
    let style = ProgressStyle::with_template("{line}").expect("the template is valid");
    style.with_key("line", move |state: &ProgressState, out: &mut dyn Write| {
        if state.elapsed() >= QUIET_START
            && let Ok(text) = text.lock()
        {
            let _ = write!(out, "{} ({:.1} s)", escape(&text), state.elapsed().as_secs_f64());
        }
    })
}
