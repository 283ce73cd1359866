//! `hvtrace monitor`.

mod words;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvtrace_analysis::check::Rules;
use hvtrace_capture::{Period, Size};
use hvtrace_monitor::{EvidenceFolder, Kvm, Monitor, Server, Service, Textfile, Tracer, Xen};

use crate::destination::Force;
use crate::signals::Signals;
use crate::{Status, args, config, output};

const DEFAULT_PORT: u16 = 9466;

/// Give Prometheus each VM's steal time, throttling and delays, with their causes
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("hypervisor").required(true))]
#[command(after_help = "Examples:
  hvtrace monitor --kvm                    # serves http://127.0.0.1:9466/metrics
  hvtrace monitor --kvm --once             # prints the counters
  hvtrace monitor --kvm --textfile /var/lib/prometheus/node-exporter/hvtrace.prom
  hvtrace monitor --kvm --rules budgets.toml --evidence /var/lib/hvtrace")]
pub struct Args {
    /// Watch this host's KVM
    #[arg(long, group = "hypervisor")]
    kvm: bool,

    /// Watch Xen, from dom0
    #[arg(long, group = "hypervisor")]
    xen: bool,

    /// Serve /metrics at HOST:PORT, or at a PORT of loopback [default: 127.0.0.1:9466]
    #[arg(long, value_name = "ADDRESS", value_parser = address, help_heading = "Metrics")]
    listen: Option<SocketAddr>,

    /// Write the metrics to a file, for node_exporter; without --listen, serve nothing
    #[arg(long, value_name = "FILE", help_heading = "Metrics")]
    textfile: Option<PathBuf>,

    /// How often that file is written
    #[arg(long, value_name = "TIME", default_value = "15s", help_heading = "Metrics")]
    interval: Period,

    /// Write or serve the metrics one time, by default to standard output; it traces only with --budget
    #[arg(long, help_heading = "Metrics")]
    once: bool,

    #[command(flatten, next_help_heading = "Metrics")]
    force: Force,

    /// The share of the time to trace; 0 is never [default: 1%, or 0 if CPUs are isolated]
    #[arg(long, value_name = "PERCENT", value_parser = args::percent, help_heading = "Tracing")]
    budget: Option<f64>,

    /// The length of each traced window
    #[arg(long, value_name = "TIME", default_value = "1s", help_heading = "Tracing")]
    window: Period,

    /// Save each window that breaks one of these rules, which are written as for `check`
    #[arg(long, value_name = "FILE", help_heading = "Evidence")]
    rules: Option<PathBuf>,

    /// Where to save it, with the report of `why`
    #[arg(long, value_name = "DIR", help_heading = "Evidence")]
    #[arg(default_value = "/var/lib/hvtrace", requires = "rules")]
    evidence: PathBuf,

    /// Delete the oldest evidence to stay within this size
    #[arg(long, value_name = "SIZE", help_heading = "Evidence")]
    #[arg(default_value = "1G", requires = "rules")]
    max_disk: Size,
}

/// An address without a host is on loopback, so that none is opened to the network by a slip.
fn address(text: &str) -> Result<SocketAddr> {
    const EXPECTED: &str = "expected HOST:PORT or PORT, such as 0.0.0.0:9466";
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok(loopback(port));
    }
    let addresses = text.to_socket_addrs().context(EXPECTED)?;
    // `localhost` has both kinds, and scrapers are mostly given 127.0.0.1.
    addresses.min_by_key(SocketAddr::is_ipv6).context(EXPECTED)
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

pub fn run(mut args: Args) -> Result<Status> {
    if args.listen.is_none() && args.textfile.is_none() {
        if args.once {
            args.textfile = Some("-".into());
        } else {
            args.listen = Some(loopback(DEFAULT_PORT));
        }
    }
    let textfile = args
        .textfile
        .clone()
        .map(|path| Textfile::new(path, args.force.guard(&args.rules), args.interval.0));
    let textfile = textfile.transpose()?;
    let tracer = tracer(&args)?;
    let monitor = if args.xen {
        Monitor::new(Xen::open()?, |text| output::warning(text))?
    } else {
        Monitor::new(Kvm::new("/"), |text| output::warning(text))?
    };

    let signals = Signals::catch()?;
    let server = args.listen.map(|address| Server::start(address, &monitor)).transpose()?;
    if let Some(server) = &server {
        output::note(format_args!("serving http://{}/metrics", server.address()));
    }
    let share = args.budget.map(|percent| percent / 100.0);
    let service = Service { monitor, server, textfile, tracer, share };
    if args.once {
        service.run_once(|| signals.count() > 0)?;
    } else {
        service.run(|| signals.count() > 0);
    }
    Ok(Status::Done)
}

fn tracer(args: &Args) -> Result<Tracer> {
    let tracer = Tracer::new(args.window.0);
    let Some(path) = &args.rules else { return Ok(tracer) };
    let rules: Rules = config::read(path)?;
    ensure!(!rules.rules.is_empty(), "{}: there is no [[rule]] in it", path.display());
    if args.budget.map_or(args.once, |percent| percent == 0.0) {
        output::warning(
            "rules are judged only in traced windows, and there will be none; see --budget",
        );
    }
    let folder = EvidenceFolder::open(&args.evidence, args.max_disk.0).context("--evidence")?;
    Ok(tracer.with_rules(rules, folder, words::Words))
}
