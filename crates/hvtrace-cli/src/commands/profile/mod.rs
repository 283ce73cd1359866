//! `hvtrace profile`.

mod pages;
pub(super) mod symbol_files;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use hvtrace_analysis::profile::{Basis, FrameKind, Options, Profile, profile};
use hvtrace_analysis::symbols::Symbols;
use hvtrace_model::{Selector, Span, Topic, Trace};
use serde_json::json;

use crate::asking::ask;
use crate::destination::{Destination, Force, Kind};
use crate::render::{Time, share};
use crate::{Status, args, output};

/// Show where guests spend their time, from stack samples or from the places at which they exit
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace profile trace.hvt --symbols linux=vmlinux --symbols 2=rtos.elf
  hvtrace profile trace.hvt --symbols linux=kallsyms --format svg -o flames.svg
  hvtrace profile xen.trace --vm 3 --symbols System.map@_text=0xffffffff9a000000")]
pub struct Args {
    /// ELF, System.map or kallsyms, for a VM's id or name or else for all. OFFSET is added to its
    /// addresses; as SYMBOL=ADDRESS it says where one of them is
    #[arg(short, long, value_name = "[VM=]FILE[@OFFSET]")]
    symbols: Vec<String>,

    /// What to write [default: by the name of the output, else top]
    #[arg(short, long, conflicts_with = "json")]
    format: Option<Format>,

    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,

    #[command(flatten)]
    force: Force,

    /// The time between samples, such as 500us, or a number of ticks [default: the trace's]
    #[arg(long, value_name = "DURATION")]
    period: Option<Span>,

    /// Count guest exits by their program counter, even if the trace has samples
    #[arg(long, conflicts_with = "period")]
    exits: bool,

    #[command(flatten)]
    input: args::Input,
    #[command(flatten)]
    filters: args::Filters,
    #[command(flatten)]
    report: args::Report,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// The busiest functions
    Top,
    /// Who calls whom
    Tree,
    /// A line for each stack
    Folded,
    /// An interactive flame graph
    Svg,
    /// For pprof and the tools that read its files
    Pprof,
}

pub fn run(args: Args) -> Result<Status> {
    let by_name = match args.output.extension().and_then(|it| it.to_str()) {
        Some("svg") => Format::Svg,
        Some("folded") => Format::Folded,
        Some("pprof" | "pb" | "gz") => Format::Pprof,
        _ => Format::Top,
    };
    let format = args.format.unwrap_or(by_name);
    let (symbols, mut inputs) = symbol_files::load(&args.symbols)?;
    inputs.extend(args.input.all_paths().cloned());
    let kind = if format == Format::Pprof { Kind::Binary } else { Kind::Text };
    let mut destination = Destination::open(&args.output, &args.force.guard(inputs), kind)?;
    let session = args.input.open_with(args.filters.copying())?;
    let trace = session.trace();
    let selector = args.filters.resolve(&session)?;
    ensure!(!selector.vms.names_threads(), "a profile is of whole VMs: give --vm, not --thread");
    let period =
        args.period.map(|span| span.ticks(&trace.clock)).transpose().context("--period")?;
    ensure!(period != Some(0), "--period must be at least one tick");
    let options = Options { basis: args.exits.then_some(Basis::Exits), period };

    let profile = ask(&session, "Reading", |trace| profile(trace, &selector, options, &symbols))?;
    let tree = profile.tree();
    explain(&profile, trace, &selector, &symbols)?;

    let colour = args.output.as_os_str() == "-" && output::takes_colour(&std::io::stdout());
    let failure = destination.failure();
    let mut out = BufWriter::with_capacity(64 << 10, destination.writer());
    let written = match format {
        _ if args.report.json => {
            let mut document = serde_json::to_value(&profile)?;
            document["functions"] = json!(tree.functions());
            out.write_all(output::json_with(&document, &[&trace.diagnostics])?.as_bytes())
        }
        Format::Top => out.write_all(pages::top(&tree, args.report).text(colour).as_bytes()),
        Format::Tree => out.write_all(pages::tree(&tree, args.report).text(colour).as_bytes()),
        Format::Folded => tree.write_folded(&mut out),
        Format::Svg => {
            let name = args.input.paths[0].file_name().unwrap_or_default().display();
            let what = match profile.basis {
                Basis::Exits => "guest exits",
                Basis::Samples if trace.sources().iter().any(|it| it.code.is_some()) => "stacks",
                Basis::Samples => "guest stacks",
            };
            out.write_all(tree.svg(&format!("{name}: {what}")).as_bytes())
        }
        Format::Pprof => profile.write_pprof(&mut out),
    };
    written.and_then(|()| out.flush()).context(failure)?;
    drop(out);
    let status = args.input.finish(trace)?;
    destination.commit()?;
    Ok(status)
}

/// Notes what a reader of the result must know, or says why there is none.
fn explain(profile: &Profile, trace: &Trace, selector: &Selector, symbols: &Symbols) -> Result<()> {
    let log = &trace.diagnostics;
    if profile.total == 0 && selector.is_all() {
        output::report(log);
        let topic =
            if profile.basis == Basis::Exits { None } else { trace.how_to_enable(Topic::Samples) };
        let advice = topic.map(|how| format!("; for samples, {how}")).unwrap_or_default();
        match profile.basis {
            Basis::Exits => bail!("the trace has no guest exit with a program counter"),
            Basis::Samples => {
                bail!("the trace has no samples, and no guest exit with a program counter{advice}")
            }
        }
    }
    if profile.basis == Basis::Exits {
        log.note("profile_of_exits", || {
            "this counts guest exits, not samples: it shows where guests exit, not where their time goes".into()
        });
    }
    if let Some(period) = profile.period.filter(|period| period.inferred) {
        let time = Time::at(profile.hz).spelled(period.ticks);
        log.note("period_inferred", || {
            format!("samples seem to be {time} apart, and IDLE rests on that; --period sets it")
        });
    }
    let unused = symbols.unused().collect::<Vec<_>>().join(", ");
    let unmatched: Vec<_> = symbols.unmatched().map(|vms| format!("`{vms}`")).collect();
    if !unmatched.is_empty() && profile.samples > 0 {
        let vms = profile.functions.iter().filter(|function| function.kind == FrameKind::Vm);
        let vms = vms.map(|vm| vm.name.as_str()).collect::<Vec<_>>().join(", ");
        log.note("symbols_unmatched", || {
            let unmatched = unmatched.join(" or ");
            format!("--symbols: no VM in this profile is {unmatched}; it has {vms}")
        });
    } else if !unused.is_empty() && profile.samples > 0 {
        log.note("symbols_unused", || {
            format!("no address was found in {unused}; check its VM and its @OFFSET")
        });
    } else if profile.unnamed > profile.samples / 2 {
        let part = share(profile.unnamed, profile.samples);
        log.note("no_symbols", || {
            format!("{part} of the addresses have no name; give --symbols VM=FILE")
        });
    }
    Ok(())
}
