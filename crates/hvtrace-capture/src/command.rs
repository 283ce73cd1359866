//! Records a command from its first event to its end.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::pool::{Launch, Pools};
use crate::{Cannot, Control, Plan, Recorder, Report, Result, Sink};

/// A terminal sends Ctrl-C to the command too, which gets this long to act on it.
const AFTER_INTERRUPT: Duration = Duration::from_millis(500);
/// How long the command has after SIGTERM.
const AFTER_TERMINATE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// A command whose providers, and those of its descendants, are to be recorded.
#[derive(Clone, Debug)]
pub struct RecordedCommand {
    /// What to run.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Sends its standard output to standard error, where ours has another use.
    pub redirects_stdout: bool,
}

impl RecordedCommand {
    /// Records until the command ends, and returns its status too. If the recording ends first,
    /// the command is ended and has no status.
    pub(crate) fn record(
        &self,
        plan: &Plan,
        sink: impl Sink + 'static,
        tick: &mut dyn FnMut(&Report) -> Control,
    ) -> Result<(Report, Option<ExitStatus>)> {
        let launch = Launch::new()?;
        let mut sources = if plan.sources.is_empty() { Vec::new() } else { plan.sources.open()? };
        sources.push(Box::new(Pools::launched(&launch)));
        let recorder = Recorder::start_sources(plan, sources, sink)?;

        let mut child = self.spawn(&launch, plan)?;
        let mut status = None;
        let report = recorder.run(|recorder| {
            let control = tick(&recorder.report());
            status = child.try_wait().ok().flatten();
            match control {
                _ if status.is_some() => true,
                Control::Continue => false,
                Control::Stop => true,
                // It is ended before the recording, so that its last events are recorded.
                Control::Interrupt | Control::Abort => {
                    let ended = wait(&mut child, AFTER_INTERRUPT);
                    status = ended.filter(|status| status.signal().is_none());
                    end(&mut child);
                    true
                }
            }
        });
        end(&mut child);
        Ok((report?, status))
    }

    fn spawn(&self, launch: &Launch, plan: &Plan) -> Result<Child> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        launch.prepare(&mut command, plan);
        if self.redirects_stdout {
            command.stdout(std::io::stderr());
        }
        command.spawn().cannot(format_args!("run {:?}", self.program))
    }
}

fn wait(child: &mut Child, limit: Duration) -> Option<ExitStatus> {
    let start = Instant::now();
    loop {
        match child.try_wait() {
            Ok(None) if start.elapsed() < limit => std::thread::sleep(POLL),
            result => return result.ok().flatten(),
        }
    }
}

fn end(child: &mut Child) {
    for signal in [Signal::TERM, Signal::KILL] {
        // Until it has been waited for, its id cannot be another's.
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(child), signal);
            wait(child, AFTER_TERMINATE);
        }
    }
}
