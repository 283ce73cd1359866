//! `hvtrace eventlib_dump`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use hvtrace::{Owner, Piece};
use hvtrace_capture::arm::Hypervisor;
use hvtrace_capture::{FileSink, Filter, Item, LiveSource, Plan, Recorder, Sink};

use crate::destination::{self, Force};
use crate::render::count;
use crate::signals::Signals;
use crate::{Status, output};

/// Read a hypervisor's pools from a guest, with the flags of NVIDIA's eventlib_dump
#[derive(clap::Args)]
#[command(after_help = "Examples:
  eventlib_dump -L
  eventlib_dump -m 0 -o events.bin
  eventlib_dump -m 0 -c -d 10 -o events.bin
  eventlib_dump -s 0x6

The file is a .hvt trace, which eventlib_format and every reading command take.")]
#[command(group = clap::ArgGroup::new("job").required(true).multiple(true))]
pub struct Args {
    /// List each provider's name and mempool id
    #[arg(short = 'L', group = "job", conflicts_with_all = ["mempool", "get_mask", "set_mask"])]
    list: bool,

    /// The mempool to read, by id or name; or several, or `all`
    #[arg(short, value_name = "ID", value_delimiter = ',', group = "job")]
    mempool: Vec<String>,

    /// Go on after the events that are there, until Ctrl-C
    #[arg(short, requires = "mempool")]
    continuous: bool,

    /// With -c: milliseconds to wait when there is no event
    #[arg(short, value_name = "MSECS", default_value_t = 1)]
    delay: u64,

    /// The file to write; - is standard output [default: events.bin]
    #[arg(short, value_name = "FILE", requires = "mempool")]
    output: Option<PathBuf>,

    #[command(flatten)]
    force: Force,

    /// Print the counter's value at the first and last event of each chunk that is taken
    #[arg(short, value_name = "CLOCK", value_parser = ["cntvct"], requires = "mempool")]
    print: Option<String>,

    /// Print the event mask
    #[arg(short, long, group = "job")]
    get_mask: bool,

    /// Set the event mask: a number, or groups such as sched,irq or +trap
    #[arg(short, long, value_name = "MASK", allow_hyphen_values = true, group = "job")]
    set_mask: Option<String>,

    /// Work from outside, through the machine's memory
    #[arg(long, value_name = "FILE[@OFFSET]")]
    pool: Option<String>,
}

pub fn run(args: Args) -> Result<Status> {
    let mut hypervisor = match &args.pool {
        Some(place) => match Hypervisor::in_file(place)? {
            Some(hypervisor) => hypervisor,
            None => Hypervisor::of_plain_pools(place)?,
        },
        None => Hypervisor::required()?,
    };
    if args.list {
        let lines = hypervisor.pools()?.iter().map(|pool| format!("{} {}\n", pool.name(), pool.id));
        return output::print(lines.collect::<String>()).map(|()| Status::Done);
    }
    if !args.mempool.is_empty() {
        hypervisor = hypervisor.choose(&args.mempool)?;
    }
    if let Some(mask) = &args.set_mask {
        set_mask(&mut hypervisor, mask)?;
    }
    let uses_mask = args.get_mask || args.set_mask.is_some();
    let dumps = !uses_mask || args.output.is_some() || args.continuous || args.print.is_some();
    let path = args.output.unwrap_or_else(|| "events.bin".into());
    let to_stdout = dumps && path.as_os_str() == "-";
    if args.get_mask {
        say(&format!("{:#x}\n", hypervisor.mask()?), to_stdout);
    }
    if !dumps {
        return Ok(Status::Done);
    }

    let (out, claim) = destination::open_recording(&path, &args.force.guard(&args.pool))?;
    let plan = Plan::default();
    let sink = Stamps {
        inner: Box::new(FileSink::new(out, plan.compress)?.with_claim(claim.clone())),
        prints: args.print.is_some(),
        to_stdout,
    };
    let signals = Signals::catch()?;
    let source = hypervisor.with_delay(Duration::from_millis(args.delay));
    let recorder = Recorder::start_sources(&plan, vec![Box::new(source)], sink)?;
    let report = recorder.run(|_| !args.continuous || signals.count() > 0)?;
    destination::finish_recording(&path, &claim);
    report.warnings.iter().for_each(output::warning);
    output::note(format_args!("{} events, {} lost", count(report.events), count(report.lost)));
    Ok(Status::Done)
}

fn set_mask(hypervisor: &mut Hypervisor, text: &str) -> Result<()> {
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    if let Ok(mask) = hex.map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)) {
        return Ok(hypervisor.set_mask(mask)?);
    }
    let filter =
        Filter { groups: text.split(',').map(String::from).collect(), ..Filter::default() };
    filter.check(&hypervisor.list()?)?;
    Ok(hypervisor.set_filter(&filter)?)
}

/// Prints `text` where the events do not go. The events matter more than a failure here.
fn say(text: &str, events_on_stdout: bool) {
    match events_on_stdout {
        true => drop(io::stderr().write_all(text.as_bytes())),
        false => drop(output::print(text)),
    }
}

/// Passes a recording on, and does `-p`.
struct Stamps {
    inner: Box<dyn Sink>,
    prints: bool,
    to_stdout: bool,
}

impl Sink for Stamps {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        if let (true, Item::Chunk { bytes, .. }) = (self.prints, item)
            && let Some((piece, _)) = Piece::parse(bytes)
        {
            let Piece { first_time, last_time, events, lost, .. } = piece;
            let cpu = if let Owner::Cpu { cpu, .. } = piece.owner { cpu } else { piece.ring };
            let line = format!(
                "cntvct={first_time}..{last_time} pcpuid={cpu} events={events} lost={lost}\n"
            );
            say(&line, self.to_stdout);
        }
        self.inner.put(item)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.inner.finish()
    }
}
