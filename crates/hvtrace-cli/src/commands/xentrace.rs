use std::io::{IsTerminal, stdout};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ArgAction;
use hvtrace_capture::xen::{
    CpuChoice, EventMask, XenOptions, Xentrace, XentraceOptions, c_integer,
};
use hvtrace_formats::output::{Content, Guard};

use crate::signals::Signals;
use crate::{Status, destination, output};

/// Record from Xen with xentrace's flags, in its format
///
/// xenalyze reads the file, and so does every hvtrace command. `hvtrace record --xen` also stores the
/// clock rate and the names of domains. A link to hvtrace called `xentrace` runs this command.
#[derive(clap::Args)]
#[command(version, disable_help_flag = true, args_override_self = true, infer_long_args = true)]
#[command(after_help = "\
Examples:
  hvtrace xentrace -D -T 5 trace.bin                 # five seconds of everything
  hvtrace xentrace -e sched,hvm -c 2-5 trace.bin     # two classes on four CPUs, until Ctrl-C
  hvtrace xentrace -M 64M trace.bin                  # the last 64 MiB before Ctrl-C")]
pub struct Args {
    /// Where to write; standard output by default. Not a terminal
    file: Option<PathBuf>,
    /// CPUs to trace: all, a mask such as 0xf, or a list such as 0,2,5-7 or -3 or 3-
    #[arg(short, long, value_name = "CPUS", default_value = "all", allow_hyphen_values = true)]
    cpu_mask: CpuChoice,
    /// Events to trace, by number or name (sched, hvm, pv, mem, hw, ...); all by default. May be repeated
    #[arg(short, long, value_name = "MASK")]
    evt_mask: Vec<EventMask>,
    /// Longest sleep between looks at the buffers
    #[arg(short = 's', long, value_name = "MILLISECONDS", default_value = "100", value_parser = number)]
    poll_sleep: u64,
    /// Write only when this many new records are waiting, and at the end
    #[arg(short = 't', long, value_name = "RECORDS", default_value = "1", value_parser = number)]
    log_thresh: u64,
    /// Pages for each CPU's buffer, 32 by default. Xen takes a size once a boot
    #[arg(short = 'S', long, value_name = "PAGES", value_parser = number)]
    trace_buf_size: Option<u64>,
    /// Drop what the buffers hold at the start
    #[arg(short = 'D', long)]
    discard_buffers: bool,
    /// Leave tracing on, and the masks set, at the end
    #[arg(short = 'x', long)]
    dont_disable_tracing: bool,
    /// Listen, but leave it to another program to switch tracing on
    #[arg(short = 'X', long)]
    start_disabled: bool,
    /// Stop after this long
    #[arg(short = 'T', long, value_name = "SECONDS", value_parser = seconds)]
    time_interval: Option<Duration>,
    /// Keep only the newest records in this much memory (suffix K, M or G), and write them at the end
    #[arg(short = 'M', long, value_name = "BYTES", value_parser = bytes)]
    memory_buffer: Option<usize>,
    /// Stop before the disk has less than this free
    #[arg(short, long, value_name = "MIB", default_value = "0", value_parser = number)]
    reserve_disk_space: u64,
    /// Print help
    #[arg(short = '?', short_alias = 'h', long, action = ArgAction::Help)]
    help: (),
}

fn number(text: &str) -> Result<u64, &'static str> {
    c_integer(text).ok_or("expected a whole number")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let fraction = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    c_integer(text).map(Duration::from_secs).or_else(fraction).ok_or("expected a number of seconds")
}

fn bytes(text: &str) -> Result<usize, &'static str> {
    let suffixes = [(['k', 'K'], 10), (['m', 'M'], 20), (['g', 'G'], 30)];
    let scaled =
        suffixes.into_iter().find_map(|(suffix, shift)| Some((text.strip_suffix(suffix)?, shift)));
    let (digits, shift) = scaled.unwrap_or((text, 0));
    let bytes = c_integer(digits).and_then(|count| count.checked_mul(1 << shift)?.try_into().ok());
    bytes.ok_or("expected a size such as 4096, 512K or 64M")
}

impl Args {
    /// As in xentrace, 0 stands for a flag that was not given.
    fn options(&self) -> XentraceOptions {
        let events = self.evt_mask.iter().fold(0, |mask, more| mask | more.0);
        let pages = self.trace_buf_size.filter(|&pages| pages > 0);
        XentraceOptions {
            xen: XenOptions {
                events: if events == 0 { EventMask::ALL } else { EventMask(events) },
                cpus: self.cpu_mask.clone(),
                buffer_pages: pages.map(|pages| pages.try_into().unwrap_or(u32::MAX)),
            },
            poll: Duration::from_millis(self.poll_sleep),
            discard: self.discard_buffers,
            start_disabled: self.start_disabled,
            keep_tracing: self.dont_disable_tracing,
            time_limit: self.time_interval.filter(|limit| !limit.is_zero()),
            threshold: self.log_thresh,
            memory_bytes: self.memory_buffer.filter(|&bytes| bytes > 0),
            reserve_mib: self.reserve_disk_space,
        }
    }
}

pub fn run(args: Args) -> Result<Status> {
    const TERMINAL: &str =
        "the trace is binary and cannot go to a terminal: name a file, or redirect the output";
    let path = args.file.as_deref().unwrap_or("-".as_ref());
    ensure!(!destination::is_stdout(path) || !stdout().is_terminal(), TERMINAL);
    let signals = Signals::catch()?;

    let xentrace = Xentrace::open(args.options())?;
    xentrace.warnings().iter().for_each(output::warning);
    let (file, claim) = Guard::default().admit(path, Content::Trace)?.recording()?;
    let file = file.into_file();
    ensure!(!file.is_terminal(), TERMINAL);
    match xentrace.record(file, claim.clone(), || signals.count() > 0) {
        Err(error) if !error.is_closed_pipe() => return Err(error.into()),
        _ => destination::finish_recording(path, &claim),
    };
    Ok(Status::Done)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }

    fn parse(line: &str) -> Result<XentraceOptions, clap::Error> {
        Line::try_parse_from(format!("xentrace {line}").split(' ')).map(|line| line.args.options())
    }

    #[test]
    fn short_and_long_flags_agree() {
        let short =
            parse("-DxX -c -3,7 -e sched -e 0x8f000 -s0x10 -t 9 -S 64 -T 1 -T 3 -M 2M -r 5 out")
                .unwrap();
        let long = "--discard-buffers --dont-disable-tracing --start-disabled --cpu-mask=-3,7 --evt-mask=sched,hvm \
            --poll-sleep=16 --log-thresh=9 --trace-buf-size=64 --time-interval=3 --memory=2048k --reserve-disk-space=5";
        assert_eq!(format!("{short:?}"), format!("{:?}", parse(long).unwrap()));
        assert_eq!((short.xen.events, short.xen.buffer_pages), (EventMask(0xaf000), Some(64)));
        assert_eq!(
            (short.time_limit, short.memory_bytes),
            (Some(Duration::from_secs(3)), Some(2 << 20))
        );
        assert!(short.xen.cpus.contains(7) && !short.xen.cpus.contains(4));
    }

    #[test]
    fn zero_means_no_limit_and_nonsense_is_refused() {
        let zeros = parse("-e 0 -T 0 -M 0 -S 0").unwrap();
        assert_eq!((zeros.xen.events, zeros.xen.buffer_pages), (EventMask::ALL, None));
        assert_eq!((zeros.time_limit, zeros.memory_bytes), (None, None));
        for line in ["-T nan", "-T=-1", "-M 1X", "-M 99999999999G", "-c 3-1", "-e shed", "-S many"]
        {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
