//! A recording into one file: streamed, or made on the target and fetched.

use std::path::Path;

use anyhow::{Context, Result};
use hvtrace_capture::remote::Client;
use hvtrace_capture::{Control, Plan, Report, Target};
use hvtrace_formats::output::{Content, Guard, WholeFile};

use super::flags::Args;
use super::steering::{self, Steering, status_of, target};
use crate::destination::{self, is_stdout};
use crate::progress::Progress;
use crate::render::{bytes, counted, seconds};
use crate::signals::Signals;
use crate::{Status, output};

/// What every way of recording needs.
pub struct Job<'a> {
    pub args: &'a Args,
    pub plan: &'a Plan,
    pub path: &'a Path,
    pub guard: Guard,
}

impl Job<'_> {
    pub fn target(&self) -> Result<Target> {
        let owns_stdout = is_stdout(self.path) || self.args.json;
        target(&self.args.remote, self.plan, &self.args.command, owns_stdout)
    }

    fn agent(&self) -> Result<Client> {
        let agent = self.args.remote.connect(&self.plan.sources)?;
        agent.context("--on-target and --fetch are for an agent: name one with --remote")
    }

    /// A command's own output is left in peace.
    pub fn steering<'s>(&self, signals: &'s Signals) -> Steering<'s> {
        let steering = match self.args.command[..] {
            [] => Steering::announcing(signals, self.plan),
            _ => Steering::silent(signals),
        };
        steering.with_warnings()
    }

    pub fn record(&self) -> Result<Status> {
        let mut target = self.target()?;
        let (out, claim) = destination::open_recording(self.path, &self.guard)?;
        let signals = Signals::catch()?;
        let mut steering = self.steering(&signals);
        let outcome = target.record_bytes(self.plan, out, &claim, &mut |it| steering.tick(it));
        let outcome = outcome.inspect_err(|_| destination::tell_if_kept(&claim.older()))?;
        steering.finish(&outcome.report);
        let is_written = destination::finish_recording(self.path, &claim);
        self.conclude(&outcome.report, is_written)?;
        Ok(status_of(&outcome))
    }

    pub fn record_on_target(&self, name: &str) -> Result<Status> {
        let mut agent = self.agent()?;
        let copy = self.open_copy()?;
        let signals = Signals::catch()?;
        let mut steering = self.steering(&signals);
        let report = agent.record_to_file(self.plan, name, |report| steering.tick(report))?;
        steering.finish(&report);
        // Without an event, what has that name on the target may be an older recording.
        let has_events = report.chunks > 0;
        if has_events {
            copy_from(&mut agent, name, copy, &signals)?;
        } else {
            output::warning("no event was recorded, so nothing is fetched");
        }
        self.conclude(&report, has_events)?;
        Ok(Status::Done)
    }

    pub fn fetch(&self, name: &str) -> Result<Status> {
        let mut agent = self.agent()?;
        let copy = self.open_copy()?;
        copy_from(&mut agent, name, copy, &Signals::catch()?)?;
        Ok(Status::Done)
    }

    /// The file for a copy of a recording on the target.
    fn open_copy(&self) -> Result<WholeFile> {
        let admitted = self.guard.admit(self.path, Content::Trace)?;
        if is_stdout(self.path) {
            destination::refuse_terminal()?;
        }
        Ok(admitted.private().whole_file()?)
    }

    fn conclude(&self, report: &Report, is_written: bool) -> Result<()> {
        if self.args.json {
            return output::print_json(&serde_json::json!({
                "output": self.path.to_string_lossy(),
                "providers": report.providers,
                "events": report.events,
                "lost": report.lost,
                "chunks": report.chunks,
                "bytes": report.bytes,
                "seconds": report.elapsed.as_secs_f64(),
            }));
        }
        if is_written {
            let amount = steering::amount(report);
            let time = seconds(report.elapsed.as_secs_f64());
            let kept = if self.plan.ring { "; the last of it is in" } else { " into" };
            let place = if is_stdout(self.path) { "standard output".as_ref() } else { self.path };
            output::note(format_args!("recorded {amount} in {time}{kept} {}", place.display()));
        }
        if report.providers.is_empty() {
            output::warning("no provider appeared, so the trace is empty");
        } else if report.lost > 0 {
            output::warning(format_args!(
                "{} lost; `hvtrace info` says where. Fewer --groups or more buffers lose less, and \
                 --from-now leaves out what was lost before the recording",
                counted(report.lost, "event")
            ));
        }
        Ok(())
    }
}

fn copy_from(agent: &mut Client, name: &str, copy: WholeFile, signals: &Signals) -> Result<()> {
    // The Ctrl-C that ended a recording does not end its copy too.
    let earlier_signals = signals.count();
    let progress = Progress::start("Fetching");
    let older = agent.fetch(name, copy, |received| {
        progress.set(|| format!("Fetching: {}", bytes(received)));
        if signals.count() > earlier_signals { Control::Abort } else { Control::Continue }
    });
    drop(progress);
    destination::tell_if_kept(&older?);
    Ok(())
}
