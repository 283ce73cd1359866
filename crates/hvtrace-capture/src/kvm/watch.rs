//! Keeps up with a host that changes while it is recorded.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use hvtrace_formats::linux::Names;

use super::buffer::Buffers;
use super::cpus::{self, Cpus};
use super::drain::Share;
use super::events::VmFilter;
use super::inventory::Inventory;
use super::{hardware, proc};
use crate::{Capture, Drain, Flow, Pass, Result};

const PERIOD: Duration = Duration::from_secs(1);
/// A new process is asked this often whether it has a VM yet.
const LOOKS: u8 = 5;
/// This many of the processes that were started last may be VMMs that are starting up.
const YOUNG_PROCESSES: usize = 16;
/// Reading every VM's vCPUs and cgroups is dear, so its period doubles up to this many looks.
const MOST_LOOKS_BETWEEN_SURVEYS: u64 = 64;

/// It has a thread of its own, because a buffer can fill while it looks through `/proc`.
pub(super) struct Watch {
    inventory: Inventory,
    buffers: Buffers,
    vm_filter: Option<VmFilter>,
    /// The CPUs that some thread drains.
    drained: Cpus,
    /// Those of them that came online during the recording, which this thread drains.
    latecomers: Share,
    /// Each process, and how many looks it has left.
    processes: BTreeMap<u32, u8>,
    last_look: Instant,
    looks: u64,
    /// Closed when tracing stops, so that the last counters are read at once.
    tracing: Receiver<()>,
    has_stopped: bool,
}

impl Watch {
    pub fn new(
        inventory: Inventory,
        buffers: &Buffers,
        drained: Cpus,
        vm_filter: Option<VmFilter>,
        tracing: Receiver<()>,
    ) -> Self {
        let mut processes: BTreeMap<_, _> = inventory.pids().map(|pid| (pid, 0)).collect();
        let youngest = processes.iter_mut().rev().filter(|it| !inventory.is_kernel_thread(*it.0));
        for (_, looks_left) in youngest.take(YOUNG_PROCESSES) {
            *looks_left = 1;
        }
        Self {
            inventory,
            buffers: buffers.clone(),
            vm_filter,
            drained,
            latecomers: Share::new(buffers),
            processes,
            last_look: Instant::now(),
            looks: 0,
            tracing,
            has_stopped: false,
        }
    }

    fn look(&mut self, capture: &Capture, is_last: bool) -> Result<()> {
        self.last_look = Instant::now();
        self.looks += 1;
        self.inventory.read_tsc();
        let is_survey = is_last
            || self.looks.is_power_of_two()
            || self.looks.is_multiple_of(MOST_LOOKS_BETWEEN_SURVEYS);
        let mut has_news = is_survey && self.survey();
        has_news |= self.look_at_new_processes();
        let has_new_offsets = self.inventory.read_tsc_offsets(is_survey);
        has_news |= !is_last && self.inventory.forget_stale_states();

        if let Some(filter) = &mut self.vm_filter {
            filter.update()?;
        }
        for cpu in &cpus::online() - &self.drained {
            self.latecomers.add(cpu, capture)?;
            self.drained.insert(cpu);
        }

        let source = self.buffers.source;
        if is_survey {
            let disks = hardware::block_devices();
            capture.amend_source(source, |source| Names::BlockDevices.add(source, disks));
        }
        if has_news && !is_last {
            return capture.update_source(source, |source| self.inventory.describe(source));
        }
        if is_survey || has_new_offsets {
            capture.amend_source(source, |source| self.inventory.describe(source));
        }
        Ok(())
    }

    /// Reads the cgroups again, and says whether a VM has gained a vCPU.
    fn survey(&mut self) -> bool {
        self.inventory.read_cgroups();
        let pids: Vec<u32> = self.inventory.vms().iter().map(|vm| vm.pid).collect();
        let mut has_news = false;
        for pid in pids.into_iter().filter(|pid| self.processes.contains_key(pid)) {
            has_news |= self.inventory.add_if_vm(pid);
        }
        has_news
    }

    /// Says whether any of them is a VM, or has a real-time thread.
    fn look_at_new_processes(&mut self) -> bool {
        if !self.inventory.sees_processes() {
            return false;
        }
        let known = std::mem::take(&mut self.processes);
        let mut has_news = false;
        for pid in proc::pids() {
            let looks_left = known.get(&pid).copied().unwrap_or(LOOKS);
            if looks_left > 0 {
                has_news |= self.inventory.add_if_vm(pid);
                has_news |= self.inventory.add_real_time_threads(pid);
            }
            self.processes.insert(pid, looks_left.saturating_sub(1));
        }
        has_news
    }
}

impl Drain for Watch {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        if !self.latecomers.is_empty() {
            return self.latecomers.wait(limit);
        }
        self.has_stopped = self.tracing.recv_timeout(limit) == Err(RecvTimeoutError::Disconnected);
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        let is_last = pass == Pass::Last;
        if self.has_stopped && !is_last {
            return Ok(Flow::Ended);
        }
        if is_last || self.last_look.elapsed() >= PERIOD {
            self.look(capture, is_last)?;
        }
        self.latecomers.drain(capture, pass)
    }
}
