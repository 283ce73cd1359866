//! One way to record this machine, a command, or another machine.

use std::io::Write;
use std::process::ExitStatus;

use hvtrace_formats::output::Claim;

use crate::command::RecordedCommand;
use crate::remote::Client;
use crate::{Control, FileSink, Plan, Recorder, Report, Result, Sink};

/// Where the sources of a [`Plan`] are.
pub enum Target {
    /// Running on this machine.
    Here,
    /// The same, and in a command that is yet to be started.
    Command(RecordedCommand),
    /// Behind an agent.
    Agent(Box<Client>),
}

/// How a recording ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// What it took.
    pub report: Report,
    /// The status of a command that ended by itself.
    pub exit_status: Option<ExitStatus>,
}

impl Target {
    /// Records into `sink`. `tick` is called as the recording starts, and then many times a second.
    pub fn record(
        &mut self,
        plan: &Plan,
        sink: impl Sink + 'static,
        tick: &mut dyn FnMut(&Report) -> Control,
    ) -> Result<Outcome> {
        let report = match self {
            Self::Here => record_here(plan, sink, tick)?,
            Self::Agent(client) => client.record_into(plan, Box::new(sink), tick)?,
            Self::Command(command) => {
                let (report, exit_status) = command.record(plan, sink, tick)?;
                return Ok(Outcome { report, exit_status });
            }
        };
        Ok(Outcome { report, exit_status: None })
    }

    /// As [`Target::record`], into the bytes of a `.hvt` file. The first event confirms `claim`.
    pub fn record_bytes(
        &mut self,
        plan: &Plan,
        mut out: impl Write + Send + 'static,
        claim: &Claim,
        tick: &mut dyn FnMut(&Report) -> Control,
    ) -> Result<Outcome> {
        let Self::Agent(client) = self else {
            let sink = FileSink::new(out, plan.compress)?.with_claim(claim.clone());
            return self.record(plan, sink, tick);
        };
        // An agent sends such bytes, so they are only copied. Its reports run ahead of them.
        let mut confirmed = Ok(());
        let report = client.record(plan)?.run(&mut out, |report, _| {
            if report.chunks > 0 && confirmed.is_ok() {
                confirmed = claim.confirm_by_content();
            }
            if confirmed.is_ok() { tick(report) } else { Control::Stop }
        });
        // Also if the link was cut: what has arrived is worth keeping.
        confirmed.and_then(|()| claim.confirm_by_content())?;
        Ok(Outcome { report: report?, exit_status: None })
    }
}

fn record_here(
    plan: &Plan,
    sink: impl Sink + 'static,
    tick: &mut dyn FnMut(&Report) -> Control,
) -> Result<Report> {
    let recorder = Recorder::start(plan, sink)?;
    if tick(&recorder.report()) != Control::Continue {
        return recorder.finish();
    }
    recorder.run(|recorder| tick(&recorder.report()) != Control::Continue)
}
