//! `hvtrace record`.

mod child;
mod flags;
mod flight;
mod shelf;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use hvtrace_capture::remote::{Client, Wish};
use hvtrace_capture::{Configuration, FileSink, OutputFile, Plan, Recorder, Report, Sink};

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
    // What a pool held before would be judged, and kept, as if it had just happened.
    all.record.from_now |= args.flight.flight.is_some() && args.command.is_empty();
    let (plan, path) = (&all.record, all.output.as_deref().unwrap_or("trace.hvt".as_ref()));
    let (is_remote, is_piped) = (all.remote.is_some(), path == Path::new("-"));
    ensure!(!is_remote || args.command.is_empty(), "an agent runs no commands");
    ensure!(
        is_remote || all.on_target.is_none() && args.fetch.is_none(),
        "--on-target and --fetch are for an agent: name one with --remote"
    );
    ensure!(!is_piped || !args.json, "--json needs standard output: give the trace a file");
    ensure!(!is_piped || !io::stdout().is_terminal(), "a trace is binary: pipe it, or use -o FILE");
    if let Some(path) = &args.save_config {
        all.save(path)?;
    }
    let open = || -> Result<Output> {
        Ok(if is_piped {
            Box::new(output::Stdout::new()?)
        } else {
            Box::new(OutputFile::open(path)?)
        })
    };
    let out = args.flight.flight.is_none().then(open).transpose()?;
    let client = args.remote.connect(&plan.sources)?;
    let signals = Signals::catch()?;
    let recording = Recording {
        plan,
        command: &args.command,
        signals: &signals,
        owns_stdout: is_piped || args.json,
        announces: true,
    };
    let Some(out) = out else {
        ensure!(!is_piped, "--flight saves files: give -o a name");
        ensure!(!is_remote, "--flight saves files on the machine that is traced");
        return flight::run(&args.flight, &recording, path, args.json);
    };
    let (report, status) = match (client, &args.fetch) {
        (Some(mut client), Some(name)) => {
            return fetch(&mut client, name, out, &signals).map(|()| Status::Done);
        }
        (Some(mut client), None) => (record_there(&mut client, &all, out, &signals)?, Status::Done),
        (None, _) => recording.run(FileSink::new(out, plan.compress)?, |_| false)?,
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

/// A recording on this machine, of running sources or of a command.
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
    /// Records into `sink`. `tick` is called many times a second, and returns whether to stop.
    pub fn run(
        &self,
        sink: impl Sink + 'static,
        mut tick: impl FnMut(&Report) -> bool,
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
}

fn record_there(
    client: &mut Client,
    all: &Configuration,
    mut out: Output,
    signals: &Signals,
) -> Result<Report> {
    let transfer = client.record(&all.record, all.on_target.as_deref())?;
    let progress = announce(transfer.report(), &all.record);
    let report = transfer.run(&mut out, |report, _| {
        show(&progress, report);
        [Wish::Continue, Wish::Stop].get(signals.count()).copied().unwrap_or(Wish::Abort)
    })?;
    drop(progress);
    all.on_target.iter().try_for_each(|name| fetch(client, name, &mut out, signals))?;
    Ok(report)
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
