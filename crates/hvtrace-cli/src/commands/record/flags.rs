//! The flags of `hvtrace record`, and how they override a saved configuration.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use hvtrace_capture::{Compression, Configuration, Period, Size};

use super::flight::FlightArgs;
use crate::args::{RemoteArgs, SourceArgs, SwitchArgs};

/// Record running providers, or a command from its first event, into a trace
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace record -o vmm.hvt -- ./my-vmm guest.img
  hvtrace record my-vmm backend --duration 2s --groups sched,irq
  hvtrace record --pool qemu.ram@0x1000000                    # until Ctrl-C
  hvtrace record --remote ssh://board -d 10s --save-config board.toml
  hvtrace record --config board.toml
  hvtrace record --kvm --flight 2s --trigger 'wake_latency > 1ms'

With a command, the exit status is the command's, unless hvtrace had to end it.")]
pub struct Args {
    /// The trace, or - for standard output [default: trace.hvt]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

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
    #[arg(short = 'A', long = "attribute", value_name = "KEY=VALUE", value_parser = parse_attribute)]
    attributes: Vec<(String, String)>,

    /// Write what was recorded as JSON
    #[arg(long)]
    pub json: bool,

    /// Take the settings from a TOML file; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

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
    pub(super) flight: FlightArgs,
    #[command(flatten)]
    sources: SourceArgs,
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

fn parse_attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|it| !it.0.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn give<T: Clone>(setting: &mut Option<T>, flag: &Option<T>) {
    if flag.is_some() {
        setting.clone_from(flag);
    }
}

impl Args {
    /// The saved configuration, if any, with the flags on top.
    pub fn configuration(&mut self) -> Result<Configuration> {
        let mut all = self
            .config
            .as_deref()
            .map(crate::config::read::<Configuration>)
            .transpose()?
            .unwrap_or_default();
        give(&mut all.output, &self.output);
        give(&mut all.on_target, &self.on_target);
        give(&mut all.remote, &self.remote.remote);
        give(&mut all.key, &self.remote.key);
        (self.remote.remote, self.remote.key) = (all.remote.clone(), all.key.clone());

        let plan = &mut all.record;
        give(&mut plan.duration, &self.duration);
        give(&mut plan.max_size, &self.max_size);
        give(&mut plan.max_chunks, &self.max_chunks);
        give(&mut plan.flush, &self.flush);
        give(&mut plan.producer_buffers, &self.producer_buffers);
        give(&mut plan.policy, &self.policy);
        give(&mut plan.buffers, &self.buffers);
        plan.ring |= self.ring;
        plan.wait |= self.wait;
        plan.from_now |= self.from_now;
        plan.compress = self.compress.unwrap_or(plan.compress);
        plan.attributes.extend(self.attributes.iter().cloned());
        let (sources, filter) = (self.sources.sources(), self.switches.filter());
        if !sources.is_empty() {
            plan.sources = sources;
        }
        plan.filter.groups.retain(|_| filter.groups.is_empty());
        plan.filter.groups.extend(filter.groups);
        plan.filter.events.retain(|_| filter.events.is_empty());
        plan.filter.events.extend(filter.events);
        plan.filter.tasks.retain(|_| filter.tasks.is_empty());
        plan.filter.tasks.extend(filter.tasks);
        give(&mut plan.filter.logging, &filter.logging);
        plan.check()?;
        Ok(all)
    }
}
