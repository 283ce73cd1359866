//! Records KVM and the host's scheduler through a tracefs instance of its own.

mod buffer;
mod drain;
mod events;
mod host;
mod tracefs;
mod watch;

use hvtrace_formats::ftrace::{Formats, PageLayout, clock_named};
use hvtrace_model::Source;
use serde::{Deserialize, Serialize};

use crate::{
    Capture, Drain, Error, Filter, LiveSource, Plan, Provider, Result, Size, host_counter,
};
use buffer::{Buffers, CHUNK_BYTES, WAKE_PERCENT};
use drain::Cpus;
use host::Vm;
use tracefs::{Instance, Tracefs};
use watch::Watch;

/// Each CPU's buffer, unless that would make more than [`DEFAULT_TOTAL_BYTES`].
const DEFAULT_BUFFER_BYTES: u64 = 4 << 20;
const DEFAULT_TOTAL_BYTES: u64 = 256 << 20;
const LEAST_BUFFER_BYTES: u64 = 16 << 10;
/// More threads than this only queue for the file.
const MOST_THREADS: usize = 16;
/// `CLOCK_MONOTONIC`: the same on every CPU, and the clock that pools are tied to.
const CLOCK: &str = "mono";

/// What to record of KVM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// Take KVM's events from this VM alone, by name or pid.
    pub vm: Option<String>,
    /// The kernel's buffer for each CPU.
    pub buffer_size: Option<Size>,
}

/// The host's KVM as a live source.
pub struct Kvm {
    options: Options,
    tracefs: Tracefs,
    switches: Provider,
    instance: Option<Instance>,
}

impl Kvm {
    /// Finds tracefs and KVM's events in it. That changes nothing.
    pub fn open(options: &Options) -> Result<Self> {
        let tracefs = Tracefs::find()?;
        let switches = events::switches(&tracefs.read("available_events")?);
        if !switches.events.iter().any(|event| event.group.as_deref() == Some("kvm")) {
            return Err(Error::new(
                "the kernel has no KVM events; load KVM with `modprobe kvm_intel` or `modprobe kvm_amd`",
            ));
        }
        Ok(Self { options: options.clone(), tracefs, switches, instance: None })
    }

    fn buffer_bytes(&self, plan: &Plan, cpus: u64) -> Result<u64> {
        let in_chunks = plan.producer_buffers.map(|count| u64::from(count) * CHUNK_BYTES as u64);
        let chosen = self.options.buffer_size.map(|size| size.0).or(in_chunks);
        let bytes = chosen.unwrap_or(DEFAULT_BUFFER_BYTES.min(DEFAULT_TOTAL_BYTES / cpus.max(1)));
        // The kernel would try, and end other processes to find the memory.
        let room = host::available_bytes().map_or(u64::MAX, |bytes| bytes / 2);
        if bytes < LEAST_BUFFER_BYTES || bytes.saturating_mul(cpus) > room {
            let most = (room / cpus.max(1)) >> 20;
            return Err(Error::new(format!(
                "--buffer-size must be from 16K to {most}M, which for {cpus} CPUs is half of the free memory"
            )));
        }
        Ok(bytes)
    }

    /// The kernel's description of `events`, and of its pages.
    fn describe(
        &self,
        instance: &Instance,
        events: &[(&str, &str)],
    ) -> Result<(Source, PageLayout)> {
        let header = tracefs::read(&instance.path().join("events/header_page"))?;
        let layout = PageLayout::of_header(&header, cfg!(target_endian = "big"));
        let layout = layout
            .ok_or_else(|| Error::new("the kernel's events/header_page is not understood"))?;
        let mut formats = Formats::new(layout);
        for (system, name) in events.iter().chain(&[("ftrace", "print")]) {
            formats.add(system, &self.tracefs.read(&format!("events/{system}/{name}/format"))?);
        }
        let mut source = formats.finish(host::isa());
        (source.name, source.clock) = ("kvm".into(), clock_named(CLOCK));
        for (key, file) in [("kernel", "osrelease"), ("host", "hostname")] {
            source.properties.extend(
                host::text(format!("/proc/sys/kernel/{file}")).map(|text| (key.into(), text)),
            );
        }
        Ok((source, layout))
    }
}

fn configure(instance: &Instance, buffer_bytes: u64, events: &[(&str, &str)]) -> Result<()> {
    instance.write("trace_clock", CLOCK)?;
    instance.write("buffer_size_kb", &buffer_bytes.div_ceil(1024).to_string())?;
    // Only overwriting marks the places of losses. Options are inherited from the top level.
    instance.write("options/overwrite", "1")?;
    for (file, value) in [
        ("options/stacktrace", "0"),
        ("options/userstacktrace", "0"),
        ("buffer_percent", &WAKE_PERCENT.to_string()),
    ] {
        if instance.path().join(file).exists() {
            instance.write(file, value)?;
        }
    }
    events.iter().try_for_each(|(system, name)| {
        instance.write(&format!("events/{system}/{name}/enable"), "1")
    })
}

impl LiveSource for Kvm {
    fn list(&mut self) -> Result<Vec<Provider>> {
        let cpus = host::cpus("online").len();
        Ok(vec![Provider {
            name: "kvm".into(),
            kind: "kvm".into(),
            state: "ready".into(),
            location: self.tracefs.path().display().to_string(),
            policy: "overwrite".into(),
            rings: cpus as u32,
            ring_bytes: self.buffer_bytes(&Plan::default(), cpus as u64)?,
            ..self.switches.clone()
        }])
    }

    fn set_filter(&mut self, _: &Filter) -> Result<()> {
        Err(Error::new(
            "KVM's events are on only while they are recorded; give --groups and --events to `hvtrace record --kvm`",
        ))
    }

    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        let events = events::chosen(&self.switches, &plan.filter);
        if events.is_empty() {
            return Err(Error::new(
                "--groups and --events leave no event of the kernel's to record",
            ));
        }
        let online = host::cpus("online");
        if online.is_empty() {
            return Err(Error::new("cannot tell which CPUs are online; is /sys mounted?"));
        }
        for cpu in host::cpus("present").difference(&online) {
            capture.warn(format!("CPU {cpu} is offline; it is recorded only if it comes online"));
        }
        let bytes = self.buffer_bytes(plan, online.len() as u64)?;
        let (instance, stale) = self.tracefs.create_instance()?;
        for name in stale {
            capture.warn(format!(
                "removed the tracefs instance {name}, which an earlier recorder left"
            ));
        }
        configure(&instance, bytes, &events)?;
        let (mut source, layout) = self.describe(&instance, &events)?;

        // Last, so that few threads can start between this and the events that announce them.
        let processes = if host::shares_pids() { host::processes() } else { Vec::new() };
        if processes.is_empty() {
            let message = "this container's process ids are not the kernel's, so VMs that run already cannot be told apart or named; share the host's PID namespace";
            self.options
                .vm
                .is_none()
                .then(|| capture.warn(message.into()))
                .ok_or_else(|| Error::new(message))?;
        }
        let vms: Vec<_> = processes.iter().filter_map(|&pid| Vm::of(pid)).collect();
        let only = self
            .options
            .vm
            .as_deref()
            .map(|wanted| host::choose(&vms, wanted))
            .transpose()?
            .map(|vm| vm.pid);
        let shows_entries = |pid| {
            events.contains(&("kvm", "kvm_entry"))
                && only.is_none_or(|only| only == pid)
                && vms.iter().any(|vm| vm.pid == pid)
        };
        source.groups = vms.iter().map(Vm::info).collect();
        source.tasks =
            processes.iter().flat_map(|&pid| host::threads(pid, shows_entries(pid))).collect();

        let source = capture.add_source(source, host_counter("monotonic"))?;
        let all = Buffers { instance: instance.path().into(), source, layout, bytes };
        let cpus = Vec::from_iter(online.iter().copied());
        let watch = Watch::new(&all, online, &processes, &vms, only)?;
        let shares = cpus.chunks(cpus.len().div_ceil(MOST_THREADS)).map(|share| (share, None));
        // Looking through `/proc` takes long enough for a buffer to fill, so it gets its own thread.
        let drains = shares.chain([(&[][..], Some(watch))]).map(|(share, watch)| {
            Ok(Box::new(Cpus::new(&all, share, watch, capture)?) as Box<dyn Drain>)
        });
        let drains = drains.collect::<Result<_>>()?;
        self.instance.insert(instance).write("tracing_on", "1")?;
        Ok(drains)
    }

    fn stop(&mut self) -> Result<()> {
        self.instance.as_ref().map_or(Ok(()), |instance| instance.write("tracing_on", "0"))
    }

    fn restore(&mut self) -> Result<()> {
        self.instance.take().map_or(Ok(()), Instance::remove)
    }
}
