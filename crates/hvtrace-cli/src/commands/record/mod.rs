//! `hvtrace record`.

mod child;
mod flags;
mod flight;
mod shelf;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use hvtrace_capture::remote::{Client, Wish};
use hvtrace_capture::{FileSink, OutputFile, Plan, Recorder, Report, Sink, relay};

pub use flags::Args;

use crate::progress::Progress;
use crate::render::{bytes, count, counted, seconds};
use crate::signals::Signals;
use crate::{Status, output};

/// How far a thread that decodes a recording may fall behind before it skips.
pub(super) const WATCHED_BYTES: u64 = 64 << 20;

type Output = Box<dyn Write + Send>;

pub fn run(mut args: Args) -> Result<Status> {
    let mut all = args.configuration()?;
    let triggers = all.flight.as_ref().map_or(Ok(Vec::new()), flight::triggers)?;
    let path = all.output.as_deref().unwrap_or("trace.hvt".as_ref());
    let (is_remote, is_piped) = (all.remote.is_some(), path == Path::new("-"));
    ensure!(!is_remote || args.command.is_empty(), "an agent runs no commands");
    ensure!(
        is_remote || all.on_target.is_none() && args.fetch.is_none(),
        "--on-target and --fetch are for an agent: name one with --remote"
    );
    ensure!(!is_piped || !args.json, "--json needs standard output: give the trace a file");
    ensure!(!is_piped || !io::stdout().is_terminal(), "a trace is binary: pipe it, or use -o FILE");
    ensure!(!is_piped || all.flight.is_none(), "--flight saves files: give -o a name");
    if let Some(path) = &args.save_config {
        all.save(path)?;
    }
    // What a pool held before would be judged, and kept, as if it had just happened.
    all.record.from_now |= all.flight.is_some() && args.command.is_empty();
    let plan = &all.record;
    let open = || -> Result<Output> {
        Ok(if is_piped {
            Box::new(output::Stdout::new()?)
        } else {
            Box::new(OutputFile::open(path)?)
        })
    };
    let out = all.flight.is_none().then(open).transpose()?;
    let client = args.remote.connect(&plan.sources)?;
    let signals = Signals::catch()?;
    let recording = Recording {
        plan,
        command: &args.command,
        signals: &signals,
        owns_stdout: is_piped || args.json,
        announces: true,
    };
    let Some(mut out) = out else {
        return flight::run(
            &all.flight.unwrap_or_default(),
            triggers,
            &recording,
            client,
            path,
            args.json,
        );
    };
    let (report, status) = match (client, &args.fetch) {
        (Some(mut client), Some(name)) => {
            return fetch(&mut client, name, out, &signals).map(|()| Status::Done);
        }
        (Some(mut client), None) => {
            let file = all.on_target.as_deref();
            let report = recording.run_there(&mut client, file, &mut out, &mut |_| false)?;
            file.map_or(Ok(()), |name| fetch(&mut client, name, out, &signals))?;
            (report, Status::Done)
        }
        (None, _) => recording.run(FileSink::new(out, plan.compress)?, &mut |_| false)?,
    };
    report.warnings.iter().for_each(output::warning);
    if args.json {
        output::print_json(&serde_json::json!({
            "output": path.to_string_lossy(), "providers": report.providers,
            "events": report.events, "lost": report.lost, "chunks": report.chunks,
            "bytes": report.bytes, "seconds": report.elapsed.as_secs_f64(),
        }))?;
    } else {
        conclude(&report, plan, if is_piped { "standard output".as_ref() } else { path });
    }
    Ok(status)
}

fn announce(report: &Report, plan: &Plan) -> Progress {
    let who = match report.providers.is_empty() {
        true => "whatever starts".into(),
        false => report.providers.join(", "),
    };
    let until = plan.duration.map_or("until Ctrl-C".into(), |duration| format!("for {duration}"));
    output::note(format_args!("recording {who} {until}"));
    Progress::start("Recording")
}

/// Sources that cannot count events without decoding them leave the count at zero.
fn amount(report: &Report) -> String {
    match report.events {
        0 if report.chunks > 0 => bytes(report.bytes),
        events => format!("{} ({})", counted(events, "event"), bytes(report.bytes)),
    }
}

fn show(progress: &Progress, report: &Report) {
    progress.set(|| format!("Recording: {}, {} lost", amount(report), count(report.lost)));
}

fn conclude(report: &Report, plan: &Plan, path: &Path) {
    let (time, path) = (seconds(report.elapsed.as_secs_f64()), path.display());
    let kept = if plan.ring { "; the last of it is in" } else { " into" };
    output::note(format_args!("recorded {} in {time}{kept} {path}", amount(report)));
    if report.providers.is_empty() {
        output::warning("no provider appeared, so the trace is empty");
    } else if report.lost > 0 {
        output::warning(format_args!(
            "{} lost; `hvtrace info` says where. Fewer --groups or more buffers lose less, and \
             --from-now leaves out what was lost before the recording",
            counted(report.lost, "event")
        ));
    }
}

/// A recording of running sources or of a command.
pub(super) struct Recording<'a> {
    pub plan: &'a Plan,
    pub command: &'a [OsString],
    pub signals: &'a Signals,
    /// Whether the command's output must go to standard error.
    pub owns_stdout: bool,
    /// Whether to say what is being recorded, and show progress.
    pub announces: bool,
}

impl Recording<'_> {
    /// Records this machine into `sink`. `tick` is called many times a second, and returns whether to stop.
    pub fn run(
        &self,
        sink: impl Sink + 'static,
        tick: &mut dyn FnMut(&Report) -> bool,
    ) -> Result<(Report, Status)> {
        if !self.command.is_empty() {
            return child::record(self, sink, tick);
        }
        let recorder = Recorder::start(self.plan, sink)?;
        let progress = self.announces.then(|| announce(&recorder.report(), self.plan));
        let report = recorder.run(|recorder| {
            let report = recorder.report();
            progress.iter().for_each(|progress| show(progress, &report));
            tick(&report) || self.signals.count() > 0
        })?;
        Ok((report, Status::Done))
    }

    /// The same through an agent, whose bytes go to `out`, or to a `file` in its own directory.
    pub fn run_there(
        &self,
        client: &mut Client,
        file: Option<&str>,
        out: &mut dyn Write,
        tick: &mut dyn FnMut(&Report) -> bool,
    ) -> Result<Report> {
        let transfer = client.record(self.plan, file)?;
        let progress = self.announces.then(|| announce(transfer.report(), self.plan));
        let mut has_enough = false;
        Ok(transfer.run(out, |report, _| {
            progress.iter().for_each(|progress| show(progress, report));
            has_enough = has_enough || tick(report);
            match self.signals.count() {
                0 if !has_enough => Wish::Continue,
                0 | 1 => Wish::Stop,
                _ => Wish::Abort,
            }
        })?)
    }

    /// As [`Recording::run`], through an agent if there is one.
    pub fn run_anywhere(
        &self,
        client: Option<Client>,
        sink: impl Sink + 'static,
        tick: &mut dyn FnMut(&Report) -> bool,
    ) -> Result<(Report, Status)> {
        let Some(mut client) = client else { return self.run(sink, tick) };
        let ((reader, mut writer), sink) = (io::pipe()?, Box::new(sink));
        let relaying = std::thread::spawn(move || relay(reader, sink));
        let report = self.run_there(&mut client, None, &mut writer, tick);
        drop(writer);
        let relayed = relaying.join().map_err(|_| anyhow!("the relay panicked"))?;
        relayed.context("cannot take the agent's recording")?;
        Ok((report?, Status::Done))
    }
}

fn fetch(client: &mut Client, name: &str, mut out: impl Write, signals: &Signals) -> Result<()> {
    let (before, progress) = (signals.count(), Progress::start("Fetching"));
    let transfer = client.fetch(name)?;
    transfer.run(&mut out, |_, received| {
        progress.set(|| format!("Fetching: {}", bytes(received)));
        if signals.count() > before { Wish::Abort } else { Wish::Continue }
    })?;
    Ok(())
}
