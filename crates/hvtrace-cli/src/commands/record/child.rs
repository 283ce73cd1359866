//! `hvtrace record -- COMMAND`.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hvtrace_capture::pool::Launch;
use hvtrace_capture::{Recorder, Report, Sink};
use rustix::process::{Pid, Signal, kill_process};

use super::Recording;
use crate::Status;

/// A terminal sends Ctrl-C to the command too, which gets this long to act on it.
const OWN_EXIT: Duration = Duration::from_millis(500);
/// How long the command has after SIGTERM.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// Records `command` until it ends. If the recording ends first, the command is ended.
pub(super) fn record(
    recording: &Recording<'_>,
    sink: impl Sink + 'static,
    tick: &mut dyn FnMut(&Report) -> bool,
) -> Result<(Report, Status)> {
    let &Recording { plan, command, signals, owns_stdout, .. } = recording;
    let launch = Launch::new()?;
    let mut sources = if plan.sources.is_empty() { Vec::new() } else { plan.sources.open()? };
    sources.push(Box::new(launch.pools()));
    let recorder = Recorder::start_sources(plan, sources, sink)?;

    let mut child = Command::new(&command[0]);
    launch.prepare(child.args(&command[1..]), plan);
    if owns_stdout {
        child.stdout(std::io::stderr());
    }
    let mut child = child.spawn().with_context(|| format!("cannot run {:?}", command[0]))?;
    let mut own_status = None;
    let report = recorder.run(|recorder| {
        let is_over = tick(&recorder.report());
        own_status = child.try_wait().ok().flatten();
        if own_status.is_none() && signals.count() > 0 {
            // Its last events are still recorded.
            own_status = wait(&mut child, OWN_EXIT).filter(|status| status.signal().is_none());
            end(&mut child);
            return true;
        }
        is_over || own_status.is_some()
    });
    end(&mut child);
    let code = own_status.and_then(|status| status.code().or(status.signal().map(|it| 128 + it)));
    Ok((report?, code.map_or(Status::Done, |code| Status::Other(code as u8))))
}

fn wait(child: &mut Child, limit: Duration) -> Option<ExitStatus> {
    let start = Instant::now();
    loop {
        match child.try_wait() {
            Ok(None) if start.elapsed() < limit => std::thread::sleep(Duration::from_millis(10)),
            result => return result.ok().flatten(),
        }
    }
}

fn end(child: &mut Child) {
    for signal in [Signal::TERM, Signal::KILL] {
        // Until it has been waited for, its id cannot be another's.
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(child), signal);
            wait(child, LAST_WORDS);
        }
    }
}
