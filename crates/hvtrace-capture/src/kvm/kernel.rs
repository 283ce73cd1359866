//! The kernel as a live source: the order in which a recording is set up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use hvtrace_formats::ftrace::{Formats, PageLayout, clock_named};
use hvtrace_formats::linux::Names;
use hvtrace_model::{Source, Topic};

use super::buffer::{Buffers, CHUNK_BYTES};
use super::cpus::{self, Cpus};
use super::drain::Share;
use super::error::{FOREIGN_PIDS, KernelError};
use super::events::{self, Choice, Scope, VmFilter};
use super::instance::{self, Instance};
use super::inventory::Inventory;
use super::options::{LinuxOptions, Options};
use super::stacks::{self, Stacks};
use super::symbols::Symbols;
use super::waiting::watched;
use super::watch::Watch;
use super::{hardware, probes, proc, sizing, tracefs, vms};
use crate::{Capture, Drain, Filter, LiveSource, Plan, Provider, Result, host_counter};

/// More threads than this only queue for the file.
const MOST_THREADS: usize = 16;
/// `CLOCK_MONOTONIC`: the same on every CPU, and the clock that pools are tied to.
const CLOCK: &str = "mono";

/// This machine's kernel as a live source.
pub struct Kernel {
    scope: Scope,
    options: Options,
    tracefs: PathBuf,
    switches: Provider,
    instance: Option<Instance>,
    /// Dropped when tracing stops, which wakes the [`Watch`].
    tracing: Option<mpsc::Sender<()>>,
}

/// What was set up beside the kernel's ready-made events.
#[derive(Default)]
struct Extras {
    /// The text of each probe's format.
    probe_formats: Vec<String>,
    /// To name the stacks, if they are taken.
    symbols: Option<Symbols>,
    /// Why each of the others is not recorded.
    unavailable: BTreeMap<Topic, String>,
}

impl Kernel {
    /// Finds tracefs and its events, to record KVM, Linux itself or both. That changes nothing.
    pub fn open(kvm: Option<&Options>, linux: Option<&LinuxOptions>) -> Result<Self> {
        let scope = Scope { kvm: kvm.is_some(), linux: linux.is_some() };
        let mut options = kvm.cloned().unwrap_or_default();
        options.buffer_size = options.buffer_size.or(linux.and_then(|linux| linux.buffer_size));

        let tracefs = tracefs::find()?;
        let available =
            watched("list its events", || tracefs::read(&tracefs.join("available_events")))?;
        if scope.kvm && !available.lines().any(|event| event.starts_with("kvm:")) {
            return Err(KernelError::NoKvm.into());
        }
        let switches = events::switches(&available, scope);
        Ok(Self { scope, options, tracefs, switches, instance: None, tracing: None })
    }

    fn name(&self) -> &'static str {
        if self.scope.kvm { "kvm" } else { "linux" }
    }

    /// The size that the user chose for each CPU's buffer, if any.
    fn chosen_bytes(&self, plan: &Plan) -> Option<u64> {
        let in_chunks = plan.producer_buffers.map(|count| u64::from(count) * CHUNK_BYTES as u64);
        self.options.buffer_size.map(|size| size.0).or(in_chunks)
    }

    /// The process of the one VM to record, if the options name one.
    fn only_vm(&self, inventory: &Inventory) -> Result<Option<u32>> {
        match &self.options.vm {
            None => Ok(None),
            Some(_) if !inventory.sees_processes() => Err(KernelError::ForeignPids.into()),
            Some(wanted) => Ok(Some(vms::choose(inventory.vms(), wanted)?.pid)),
        }
    }

    fn set_up(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        let choice = events::choose(&self.switches, &plan.filter);
        if choice.events.is_empty() {
            return Err(KernelError::NoEvents.into());
        }
        let online = cpus::online();
        if online.is_empty() {
            return Err(KernelError::NoCpus.into());
        }
        for cpu in &cpus::present() - &online {
            capture.warn(format!("CPU {cpu} is offline; it is recorded only if it comes online"));
        }
        let first_tsc = hardware::read_tsc();
        let first_look = Inventory::take(self.scope.linux);
        let only_vm = self.only_vm(&first_look)?;
        cpus::keep_off(first_look.reserved());

        let instance = self.create_instance(plan, &online, first_look.reserved(), capture)?;
        for &(system, name) in &choice.events {
            instance.enable(system, name, events::kernel_filter(system, name))?;
        }
        let vm_filter = only_vm.map(|pid| VmFilter::new(instance.path(), pid)).transpose()?;
        let extras = self.add_extras(&instance, &choice, &first_look, capture);
        let layout = page_layout(&instance)?;
        let mut source = self.describe(layout, &choice, &extras)?;
        let stacks = extras.symbols.and_then(|symbols| Stacks::new(symbols, &source, layout));

        // Again and last, so that few threads can start between this and the events that announce them.
        let mut inventory = Inventory::take(self.scope.linux);
        warn_of_container(&inventory, capture);
        if choice.has("kvm_entry") {
            inventory.expect_entries(only_vm);
        }
        inventory.start_counting(first_tsc);
        instance.write("tracing_on", "1")?;
        if choice.has("sched_switch") {
            inventory.confirm_states();
        }
        inventory.describe(&mut source);

        let buffers = Buffers {
            instance: instance.path().into(),
            source: capture.add_source(source, host_counter("monotonic"))?,
            layout,
            stacks: stacks.map(Arc::new),
        };
        let mut drains = share_out(&buffers, &online, capture)?;
        let (tracing, stopped) = mpsc::channel();
        drains.push(Box::new(Watch::new(inventory, &buffers, online, vm_filter, stopped)));
        self.tracing = Some(tracing);
        self.instance = Some(instance);
        Ok(drains)
    }

    /// An instance with its clock and buffers, and no event yet.
    fn create_instance(
        &self,
        plan: &Plan,
        online: &Cpus,
        reserved: &Cpus,
        capture: &Capture,
    ) -> Result<Instance> {
        let chosen_bytes = self.chosen_bytes(plan);
        let most_bytes = sizing::most_bytes(online.len(), hardware::available_bytes());
        if let Some(bytes) = chosen_bytes {
            sizing::check(bytes, most_bytes, online.len())?;
        }
        let instance = Instance::create(&self.tracefs, capture)?;
        instance.configure(CLOCK)?;

        let kernel_bytes = instance::buffer_bytes(instance.path(), cpus::current())?;
        let default_bytes = sizing::default_bytes(online.len(), kernel_bytes).min(most_bytes);
        let bytes = chosen_bytes.unwrap_or(default_bytes.max(kernel_bytes));
        let unsized_cpus = instance.size_buffers(bytes, online, reserved)?;
        if chosen_bytes.is_some() && !unsized_cpus.is_empty() {
            capture.warn(format!(
                "the buffers of isolated and real-time CPUs ({}) keep the kernel's size of {}K, \
                 which its boot option trace_buf_size sets: resizing them could wait for ever",
                cpus::listing(&unsized_cpus),
                kernel_bytes >> 10
            ));
        }
        Ok(instance)
    }

    /// Sets up probes and stacks. A kernel may lack or forbid either, which costs only their part.
    fn add_extras(
        &self,
        instance: &Instance,
        choice: &Choice<'_>,
        host: &Inventory,
        capture: &Capture,
    ) -> Extras {
        let mut extras = Extras::default();
        // Planting a probe interrupts every CPU, and on some architectures stops them all.
        let spares_host = !host.reserved().is_empty() && !host.cgroups().has_quota();
        if choice.throttling && spares_host {
            let why = "no VM had a quota at the start, so this real-time host was spared kprobes";
            extras.unavailable.insert(Topic::Throttling, why.into());
        } else if choice.throttling {
            match probes::add(&self.tracefs, instance.path(), instance.number()) {
                Ok(formats) => extras.probe_formats = formats,
                Err(cause) => {
                    capture.warn(format!(
                        "without kprobes, waits for a CPU quota can only be inferred: {cause}"
                    ));
                    extras.unavailable.insert(Topic::Throttling, cause.to_string());
                }
            }
        }
        if choice.stacks {
            match stacks::enable(instance.path()) {
                Ok(symbols) => extras.symbols = Some(symbols),
                Err(cause) => {
                    capture.warn(format!(
                        "without stacks, sleeps in the kernel cannot be named: {cause}"
                    ));
                    extras.unavailable.insert(Topic::SleepStacks, cause.to_string());
                }
            }
        }
        extras
    }

    /// A source with the kernel's description of the events, and the names of the hardware.
    fn describe(&self, layout: PageLayout, choice: &Choice<'_>, extras: &Extras) -> Result<Source> {
        let mut events = choice.events.clone();
        events.push(("ftrace", "print"));
        if extras.symbols.is_some() {
            events.push(("ftrace", stacks::EVENT));
        }
        let mut formats = Formats::new(layout);
        for (system, name) in events {
            let file = self.tracefs.join(format!("events/{system}/{name}/format"));
            formats.add(system, &tracefs::read(&file)?);
        }
        for format in &extras.probe_formats {
            formats.add(probes::STORED_SYSTEM, format);
        }
        let mut source = formats.finish(hardware::isa());
        source.name = self.name().into();
        source.clock = clock_named(CLOCK);
        source.unavailable.clone_from(&extras.unavailable);
        for (key, file) in [("kernel", "osrelease"), ("host", "hostname")] {
            if let Some(text) = proc::text(format!("/proc/sys/kernel/{file}")) {
                source.properties.insert(key.into(), text);
            }
        }
        Names::BlockDevices.add(&mut source, hardware::block_devices());
        Names::IdleStates.add(&mut source, hardware::idle_states(cpus::current()));
        Ok(source)
    }
}

fn page_layout(instance: &Instance) -> Result<PageLayout> {
    let header = instance.read("events/header_page")?;
    PageLayout::of_header(&header, cfg!(target_endian = "big"))
        .ok_or_else(|| KernelError::UnknownPageLayout.into())
}

fn warn_of_container(inventory: &Inventory, capture: &Capture) {
    if !inventory.sees_processes() {
        capture.warn(FOREIGN_PIDS.into());
    }
    if inventory.cgroups().has_hidden() {
        capture.warn(
            "some cgroups cannot be seen from here, so their limits are not stored; share the \
             host's cgroup namespace and /sys/fs/cgroup"
                .into(),
        );
    }
}

/// Deals the CPUs out to the threads that will drain them.
fn share_out(buffers: &Buffers, cpus: &Cpus, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
    let cpus = Vec::from_iter(cpus.iter().copied());
    let mut drains: Vec<Box<dyn Drain>> = Vec::new();
    for own_cpus in cpus.chunks(cpus.len().div_ceil(MOST_THREADS)) {
        let mut share = Share::new(buffers);
        for &cpu in own_cpus {
            share.add(cpu, capture)?;
        }
        drains.push(Box::new(share));
    }
    Ok(drains)
}

impl LiveSource for Kernel {
    fn list(&mut self) -> Result<Vec<Provider>> {
        let cpus = cpus::online().len();
        let default_bytes = sizing::default_bytes(cpus, sizing::KERNEL_DEFAULT_BYTES);
        Ok(vec![Provider {
            name: self.name().into(),
            kind: self.name().into(),
            state: "ready".into(),
            location: self.tracefs.display().to_string(),
            policy: "overwrite".into(),
            rings: cpus as u32,
            ring_bytes: self.chosen_bytes(&Plan::default()).unwrap_or(default_bytes),
            ..self.switches.clone()
        }])
    }

    fn set_filter(&mut self, _: &Filter) -> Result<()> {
        Err(KernelError::NoLastingSwitches.into())
    }

    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        watched("set up its tracing", || self.set_up(plan, capture))
    }

    fn stop(&mut self) -> Result<()> {
        let Some(instance) = &self.instance else { return Ok(()) };
        let stopped = watched("stop its tracing", || instance.write("tracing_on", "0"));
        self.tracing = None;
        stopped
    }

    fn restore(&mut self) -> Result<()> {
        let Some(mut instance) = self.instance.take() else { return Ok(()) };
        watched("remove its tracing", || instance.remove())
    }
}
