//! A whole VMM for x86-64 KVM, with its devices traced. Its guest prints a line on a serial port.
#![cfg_attr(not(target_arch = "x86_64"), allow(unused))]

#[cfg(target_arch = "x86_64")]
mod guest;
#[cfg(target_arch = "x86_64")]
mod machine;
mod mailbox;
#[cfg(target_arch = "x86_64")]
mod serial;

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hvtrace_device::{Options, Session};
use tracing_subscriber::prelude::*;

const USAGE: &str = "usage: vmm [-o FILE] [--lines N] [--slow MILLISECONDS] [TEXT]
  -o FILE   write the trace to FILE, instead of leaving it to `hvtrace record`
  --lines   print TEXT this many times
  --slow    make the mailbox device take this long over each line";

struct Arguments {
    output: Option<OsString>,
    lines: NonZeroU16,
    slow: Duration,
    text: OsString,
}

fn arguments() -> Result<Arguments> {
    let (lines, text) = (NonZeroU16::MIN, "Hello from the guest".into());
    let mut parsed = Arguments { output: None, lines, slow: Duration::ZERO, text };
    let mut words = std::env::args_os().skip(1);
    while let Some(word) = words.next() {
        let mut value = || words.next().context("an option lacks its value");
        match word.as_bytes() {
            b"-o" => parsed.output = Some(value()?),
            b"--lines" => parsed.lines = value()?.to_string_lossy().parse()?,
            b"--slow" => parsed.slow = Duration::from_millis(value()?.to_string_lossy().parse()?),
            [b'-', ..] => bail!("there is no option {}", word.display()),
            _ => parsed.text = word,
        }
    }
    ensure!(parsed.text.len() <= 32 << 10, "the guest has room for 32 KiB of text");
    Ok(parsed)
}

#[cfg(target_arch = "x86_64")]
fn main() -> Result<()> {
    let (arguments, mut options) = (arguments().context(USAGE)?, Options::new("vmm"));
    options.schema.push(hvtrace_tracing::SCHEMA);
    let session = match &arguments.output {
        Some(path) => Session::to_file(path, &options)?,
        None => Session::to_recorder(&options)?,
    };
    tracing_subscriber::registry().with(hvtrace_tracing::Layer::new(session.tracer())).init();
    let mut machine = machine::Machine::new(session.tracer(), &arguments)?;
    std::thread::scope(|scope| {
        let vcpu = std::thread::Builder::new().name("vcpu0".into());
        let vcpu = vcpu.spawn_scoped(scope, || machine.run())?;
        vcpu.join().ok().context("the vCPU's thread panicked")?
    })?;
    drop(machine);
    let lost = session.finish()?.lost;
    ensure!(lost == 0, "{lost} events were lost");
    Ok(())
}

#[cfg(not(target_arch = "x86_64"))]
fn main() -> Result<()> {
    bail!("this VMM's guest is for x86-64")
}
