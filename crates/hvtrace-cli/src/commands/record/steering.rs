//! Between a user and a live recording: flags, signals, progress and the exit status.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;

use anyhow::{Result, ensure};
use hvtrace_capture::{Control, Outcome, Period, Plan, RecordedCommand, Report, Target};

use crate::args::RemoteArgs;
use crate::progress::Progress;
use crate::render::{bytes, count, counted};
use crate::signals::Signals;
use crate::{Status, output};

/// What `--remote` and `-- COMMAND` name. With `owns_stdout`, the command writes to standard error.
pub fn target(
    remote: &RemoteArgs,
    plan: &Plan,
    command: &[OsString],
    owns_stdout: bool,
) -> Result<Target> {
    ensure!(remote.remote.is_none() || command.is_empty(), "an agent runs no commands");
    if let Some(client) = remote.connect(&plan.sources)? {
        return Ok(Target::Agent(Box::new(client)));
    }
    let [program, arguments @ ..] = command else { return Ok(Target::Here) };
    Ok(Target::Command(RecordedCommand {
        program: program.clone(),
        arguments: arguments.to_vec(),
        redirects_stdout: owns_stdout,
    }))
}

/// The recorded command's status, as a shell would give it.
pub fn status_of(outcome: &Outcome) -> Status {
    let Some(status) = outcome.exit_status else { return Status::Done };
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.map_or(Status::Done, |code| Status::Other(code as u8))
}

/// Answers a recording's ticks by the signals that have come, and shows its progress.
pub struct Steering<'a> {
    signals: &'a Signals,
    display: Display,
    /// The warnings that have been shown, if that is done as they come.
    shown_warnings: Option<Vec<String>>,
}

enum Display {
    Silent,
    /// The first tick says what is being recorded.
    Unannounced {
        duration: Option<Period>,
    },
    Progress(Progress),
}

impl<'a> Steering<'a> {
    pub fn silent(signals: &'a Signals) -> Self {
        Self { signals, display: Display::Silent, shown_warnings: None }
    }

    pub fn announcing(signals: &'a Signals, plan: &Plan) -> Self {
        Self {
            signals,
            display: Display::Unannounced { duration: plan.duration },
            shown_warnings: None,
        }
    }

    /// Shows warnings as they come. A recording may run for days without a guest that has died.
    pub fn with_warnings(self) -> Self {
        Self { shown_warnings: Some(Vec::new()), ..self }
    }

    /// Ends the progress display, and shows the warnings that have not been shown.
    pub fn finish(mut self, report: &Report) {
        self.display = Display::Silent;
        self.shown_warnings.get_or_insert_default();
        self.show_warnings(report);
    }

    fn show_warnings(&mut self, report: &Report) {
        let Some(shown) = &mut self.shown_warnings else { return };
        for warning in &report.warnings {
            if !shown.contains(warning) {
                output::warning(warning);
                shown.push(warning.clone());
            }
        }
    }

    pub fn tick(&mut self, report: &Report) -> Control {
        match &self.display {
            Display::Silent => {}
            Display::Unannounced { duration } => {
                announce(report, *duration);
                self.display = Display::Progress(Progress::start("Recording"));
            }
            Display::Progress(progress) => {
                let lost = count(report.lost);
                progress.set(|| format!("Recording: {}, {lost} lost", amount(report)));
            }
        }
        self.show_warnings(report);
        match self.signals.count() {
            0 => Control::Continue,
            1 => Control::Interrupt,
            _ => Control::Abort,
        }
    }
}

fn announce(report: &Report, duration: Option<Period>) {
    let who = match report.providers[..] {
        [] => "whatever starts".into(),
        _ => report.providers.join(", "),
    };
    let until = duration.map_or("until Ctrl-C".into(), |duration| format!("for {duration}"));
    output::note(format_args!("recording {who} {until}"));
}

/// Sources that cannot count events without decoding them leave the count at zero.
pub fn amount(report: &Report) -> String {
    match report.events {
        0 if report.chunks > 0 => bytes(report.bytes),
        events => format!("{} ({})", counted(events, "event"), bytes(report.bytes)),
    }
}
