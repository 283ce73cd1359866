//! The flags of `hvtrace record`, and how they override a saved configuration.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvtrace_capture::flight::Flight;
use hvtrace_capture::{Compression, Configuration, Guest, Period, Size};

use crate::args::{RemoteArgs, SourceArgs, SwitchArgs};
use crate::destination::Force;

/// Record running providers, or a command from its first event, into a trace
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace record -o vmm.hvt -- ./my-vmm guest.img
  hvtrace record my-vmm backend --duration 2s --groups sched,irq
  hvtrace record --pool qemu.ram@0x1000000                    # until Ctrl-C
  hvtrace record --remote ssh://board -d 10s --save-config board.toml
  hvtrace record --config board.toml
  hvtrace record --kvm --guest web=vsock:3 -d 10s             # a host and its guest
  hvtrace record --kvm --flight 2s --trigger 'wake_latency > 1ms'

With a command, the exit status is the command's, unless hvtrace had to end it.")]
pub struct Args {
    /// The trace, or - for standard output. An older file is kept as FILE.old [default: trace.hvt]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    pub force: Force,

    /// Stop after this long, such as 2s or 250ms [default: at Ctrl-C, or when the producers end]
    #[arg(short, long, value_name = "DURATION")]
    duration: Option<Period>,

    /// Stop at this size before compression, such as 500M
    #[arg(long, value_name = "SIZE")]
    max_size: Option<Size>,

    /// Stop after this many chunks
    #[arg(long, value_name = "N")]
    max_chunks: Option<u64>,

    /// Keep only the last --buffers in memory, and write them at the end
    #[arg(long)]
    ring: bool,

    /// Wait for processes to start, and go on after they end
    #[arg(long)]
    wait: bool,

    /// Leave out what the pools already hold
    #[arg(long)]
    from_now: bool,

    /// none, lz4 or zstd [default: none]
    #[arg(long, value_name = "CODEC")]
    compress: Option<Compression>,

    /// Store a fact with the trace
    #[arg(short = 'A', long = "attribute", value_name = "KEY=VALUE", value_parser = parse_pair)]
    attributes: Vec<(String, String)>,

    /// Write what was recorded as JSON
    #[arg(long)]
    pub json: bool,

    /// Take the settings from a TOML file; flags override it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Write the settings to a TOML file, then record
    #[arg(long, value_name = "FILE")]
    pub save_config: Option<PathBuf>,

    /// How often part-filled chunks are taken [default: 100ms]
    #[arg(long, value_name = "DURATION", help_heading = "Buffers")]
    flush: Option<Period>,

    /// Chunks in each ring of a producer that is sized at the start [default: its own, usually 32]
    #[arg(long, value_name = "N", help_heading = "Buffers")]
    producer_buffers: Option<u32>,

    /// What the command's pools do when a ring is full [default: their own choice]
    #[arg(long, value_parser = ["overwrite", "discard", "wait"], help_heading = "Buffers")]
    policy: Option<String>,

    /// Buffers of 64 KiB in the agent, or for --ring [default: 128]
    #[arg(long, value_name = "N", help_heading = "Buffers")]
    buffers: Option<u32>,

    #[command(flatten)]
    flight: FlightArgs,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    guests: GuestArgs,
    #[command(flatten)]
    switches: SwitchArgs,
    #[command(flatten)]
    pub remote: RemoteArgs,

    /// Record into this file in the agent's directory, and fetch it afterwards
    #[arg(long, value_name = "NAME")]
    on_target: Option<String>,

    /// Record nothing: fetch this file from the agent's directory
    #[arg(long, value_name = "NAME", conflicts_with_all = ["on_target", "duration"])]
    pub fetch: Option<String>,

    /// Run this, and record it and its descendants
    #[arg(last = true, value_name = "COMMAND", help_heading = "Sources")]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Flight recorder", about = None, long_about = None)]
struct FlightArgs {
    /// Keep this much in memory, and save it at a trigger or at SIGUSR1
    #[arg(long, value_name = "TIME")]
    flight: Option<Period>,

    /// When to save: 'wake_latency > 1ms', '... in VM', an event, 'EVENT where CONDITION', or lost
    #[arg(long, value_name = "CONDITION")]
    trigger: Vec<String>,

    /// Go on for this long after a trigger before saving [default: a quarter of --flight]
    #[arg(long, value_name = "TIME")]
    after: Option<Period>,

    /// Go on after saving, into numbered files
    #[arg(long)]
    repeat: bool,

    /// The most that the window may hold [default: 256M]
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<Size>,

    /// The most that the saved files may take; the oldest of this run are deleted [default: 1G]
    #[arg(long, value_name = "SIZE")]
    max_disk: Option<Size>,
}

impl FlightArgs {
    fn over(&self, saved: Option<Flight>) -> Option<Flight> {
        let mut flight = saved.unwrap_or_default();
        override_with(&mut flight.window, &self.flight);
        override_list(&mut flight.triggers, self.trigger.clone());
        override_with(&mut flight.after, &self.after);
        flight.repeat |= self.repeat;
        override_with(&mut flight.max_memory, &self.max_memory);
        override_with(&mut flight.max_disk, &self.max_disk);
        (flight != Flight::default()).then_some(flight)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Guests", about = None, long_about = None)]
struct GuestArgs {
    /// Record this VM's Linux too, through its agent at vsock:CID, serial:PATH, ssh://HOST or HOST:PORT
    #[arg(long = "guest", value_name = "VM=ADDRESS", value_parser = parse_pair)]
    addresses: Vec<(String, String)>,

    /// The file with the key of that VM's agent
    #[arg(long = "guest-key", value_name = "VM=FILE", value_parser = parse_pair)]
    keys: Vec<(String, String)>,
}

impl GuestArgs {
    fn over(&self, mut guests: Vec<Guest>) -> Result<Vec<Guest>> {
        if !self.addresses.is_empty() {
            let named = self.addresses.iter().cloned();
            guests = named.map(|(vm, address)| Guest { vm, address, ..Guest::default() }).collect();
        }
        for (vm, key) in &self.keys {
            let guest = guests.iter_mut().find(|guest| guest.vm == *vm);
            let guest = guest.with_context(|| format!("--guest-key: no --guest is called {vm}"))?;
            guest.key = Some(key.into());
        }
        Ok(guests)
    }
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected a name, `=` and a value"),
    }
}

fn override_with<T: Clone>(setting: &mut Option<T>, flag: &Option<T>) {
    if flag.is_some() {
        setting.clone_from(flag);
    }
}

fn override_list(setting: &mut Vec<String>, flags: Vec<String>) {
    if !flags.is_empty() {
        *setting = flags;
    }
}

impl Args {
    /// The saved configuration, if any, with the flags on top.
    pub fn configuration(&mut self) -> Result<Configuration> {
        let mut all = match &self.config {
            Some(path) => crate::config::read(path)?,
            None => Configuration::default(),
        };
        override_with(&mut all.output, &self.output);
        override_with(&mut all.on_target, &self.on_target);
        override_with(&mut all.remote, &self.remote.remote);
        override_with(&mut all.key, &self.remote.key);
        self.remote.remote.clone_from(&all.remote);
        self.remote.key.clone_from(&all.key);
        ensure!(all.remote.is_none() || self.command.is_empty(), "an agent runs no commands");

        let plan = &mut all.record;
        override_with(&mut plan.duration, &self.duration);
        override_with(&mut plan.max_size, &self.max_size);
        override_with(&mut plan.max_chunks, &self.max_chunks);
        override_with(&mut plan.flush, &self.flush);
        override_with(&mut plan.producer_buffers, &self.producer_buffers);
        override_with(&mut plan.policy, &self.policy);
        override_with(&mut plan.buffers, &self.buffers);
        plan.ring |= self.ring;
        plan.wait |= self.wait;
        plan.from_now |= self.from_now;
        plan.compress = self.compress.unwrap_or(plan.compress);
        plan.attributes.extend(self.attributes.iter().cloned());
        let guests = self.guests.over(std::mem::take(&mut plan.sources.guests))?;
        let sources = self.sources.sources();
        if !sources.is_empty() {
            plan.sources = sources;
        }
        plan.sources.guests = guests;
        let filter = self.switches.filter();
        override_list(&mut plan.filter.groups, filter.groups);
        override_list(&mut plan.filter.events, filter.events);
        override_list(&mut plan.filter.tasks, filter.tasks);
        override_with(&mut plan.filter.logging, &filter.logging);
        plan.check()?;

        all.flight = self.flight.over(all.flight.take());
        if let Some(flight) = &all.flight {
            ensure!(
                flight.window.is_some(),
                "--trigger, --after, --repeat, --max-memory and --max-disk need --flight TIME"
            );
            let is_cut = plan.ring || plan.max_size.is_some() || plan.max_chunks.is_some();
            ensure!(
                !is_cut && all.on_target.is_none() && self.fetch.is_none(),
                "--flight goes with none of --ring, --max-size, --max-chunks, --on-target and --fetch"
            );
        }
        Ok(all)
    }
}
