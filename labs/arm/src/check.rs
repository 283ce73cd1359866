//! The rules that a platform must keep. Each error names the field at fault.

use crate::platform::{Device, Partition, Platform};
use anyhow::{Context, Result, ensure};
use hvtrace_arm::{PAGE_BYTES, TraceConfig, id};
use hypervisor_abi::layout::{UART, UART_IRQ, guest};
use hypervisor_abi::pct::*;
use std::ops::RangeInclusive;

const PAGE: u64 = PAGE_BYTES as u64;
/// QEMU's firmware configuration device, which can read and write all memory.
const FW_CFG: u64 = 0x0902_0000;

pub fn in_range(field: &str, value: u64, range: RangeInclusive<u64>) -> Result<()> {
    ensure!(
        range.contains(&value),
        "{field} is {value}; it must be from {} to {}",
        range.start(),
        range.end()
    );
    Ok(())
}

impl Platform {
    /// Checks every field, alone and against the others.
    pub fn check(&self) -> Result<()> {
        in_range("cpus", self.cpus, 1..=MAX_CPUS as u64)?;
        in_range("time_slice_us", self.time_slice_us, 100..=1_000_000)?;
        in_range("run_for_ms", self.run_for_ms, 0..=10_000_000)?;
        in_range(
            "the number of [[vm]] tables",
            self.partitions.len() as u64,
            1..=MAX_PARTITIONS as u64,
        )?;
        let Self { log_size, trace_mask, secure_log_size, secure_trace_mask, .. } = *self;
        TraceConfig::new(log_size, trace_mask)
            .with_secure(secure_log_size, secure_trace_mask)
            .check(self.cpus)?;

        self.check_monitors()?;

        let producers =
            self.partitions.iter().filter(|partition| partition.kind == Kind::Secure).count();
        ensure!(
            secure_log_size == 0 || producers == 1,
            "secure_log_size needs exactly one [[vm]] with kind = \"secure\" to write the pool; there are {producers}"
        );
        let other_pools = secure_log_size != 0 || self.partitions.iter().any(|p| p.log_size != 0);
        ensure!(
            log_size != 0 || !other_pools,
            "log_size is 0, which turns tracing off, but other pools have sizes"
        );

        for (index, partition) in self.partitions.iter().enumerate() {
            let check =
                || self.check_alone(partition).and_then(|()| self.check_against_earlier(index));
            check()
                .with_context(|| format!("[[vm]] number {} ({:?})", index + 1, partition.name))?;
        }
        for cpu in 0..self.cpus {
            let vcpus =
                self.partitions.iter().flat_map(|p| &p.affinity).filter(|&&on| on == cpu).count();
            ensure!(
                vcpus <= MAX_VCPUS_PER_CPU,
                "affinity puts {vcpus} vCPUs on CPU {cpu}; the most is {MAX_VCPUS_PER_CPU}"
            );
        }
        Ok(())
    }

    fn check_alone(&self, partition: &Partition) -> Result<()> {
        let Partition { name, kind, program, memory, .. } = partition;
        let is_word = |text: &str| {
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        ensure!(
            is_word(name) && (1..=NAME_BYTES).contains(&name.len()) && name != "hypervisor",
            "name must be 1 to {NAME_BYTES} letters, digits, - or _, and not \"hypervisor\""
        );
        let source = crate::root().join(format!("hypervisor/guests/src/bin/{program}.rs"));
        ensure!(
            partition.is_linux() || is_word(program) && source.exists(),
            "program is {program:?}; it must be \"linux\" or name a file in hypervisor/guests/src/bin"
        );
        in_range(
            "memory",
            *memory,
            if partition.is_linux() { 128 << 20 } else { 1 << 20 }..=4 << 30,
        )?;
        ensure!(memory.is_multiple_of(PAGE), "memory must be a multiple of {PAGE}");
        in_range("shares", partition.shares, 1..=10_000)?;
        in_range("priority", partition.priority, 0..=MAX_PRIORITY as u64)?;
        in_range("the length of arguments", partition.arguments.len() as u64, 0..=4)?;
        in_range("the length of affinity", partition.affinity.len() as u64, 1..=MAX_VCPUS as u64)?;
        for &cpu in &partition.affinity {
            in_range("an entry of affinity", cpu, 0..=self.cpus - 1)?;
        }
        TraceConfig::check_size("log_size", partition.log_size, 1)?;

        let (vm, process) =
            ((*kind == Kind::Vm, "kind = \"vm\""), (*kind == Kind::Process, "kind = \"process\""));
        let linux = (partition.is_linux(), "program = \"linux\"");
        for (field, is_set, (is_allowed, condition)) in [
            ("program = \"linux\"", partition.is_linux(), vm),
            ("log_access", partition.log_access, vm),
            ("can_access_trace_mask", partition.can_access_trace_mask, vm),
            ("console", partition.console, vm),
            ("enable_pmu_virtualization", partition.enable_pmu_virtualization, vm),
            ("is_vm_pmu_control_privileged", partition.is_vm_pmu_control_privileged, vm),
            ("enable_uncore_pmu_passthru", partition.enable_uncore_pmu_passthru, vm),
            ("log_size", partition.log_size != 0, process),
            ("device", partition.device.is_some(), process),
            ("script", partition.script.is_some(), linux),
            ("files", !partition.files.is_empty(), linux),
            ("perf", partition.perf, linux),
            ("bootargs", !partition.bootargs.is_empty(), linux),
            ("arguments", !partition.arguments.is_empty(), (!linux.0, "a bare-metal program")),
        ] {
            ensure!(!is_set || is_allowed, "{field} needs {condition}");
        }
        if let Some(id) = partition.id {
            let allowed = match kind {
                Kind::Vm | Kind::Process => 0..=id::FIRST_RESERVED - 1,
                Kind::Sidekick => id::SIDEKICK..=id::SIDEKICK,
                Kind::Secure => id::TESTING_SERVICE..=id::SECURE_STORAGE,
            };
            in_range("id", id.into(), u64::from(*allowed.start())..=u64::from(*allowed.end()))?;
        }
        partition.device.as_ref().map_or(Ok(()), check_device)
    }

    fn check_against_earlier(&self, index: usize) -> Result<()> {
        let this = &self.partitions[index];
        for (other_index, other) in self.partitions[..index].iter().enumerate() {
            let devices = self.device_of(this).zip(self.device_of(other));
            let overlap = |(a, b): (Device, Device)| {
                a.address < b.address + b.size && b.address < a.address + a.size
            };
            for (field, clashes) in [
                ("name", this.name == other.name),
                ("id", self.id(index) == self.id(other_index)),
                ("console", this.console && other.console),
                ("device.address", devices.is_some_and(overlap)),
                ("device.irq", devices.is_some_and(|(a, b)| a.irq.is_some() && a.irq == b.irq)),
            ] {
                ensure!(!clashes, "{field} is already taken by {:?}", other.name);
            }
        }
        Ok(())
    }
}

/// Only the small devices after the UART can be given away, and none that does DMA.
pub fn check_device(device: &Device) -> Result<()> {
    in_range("device.address", device.address, UART + PAGE..=guest::DIRECTORY - PAGE)?;
    in_range("device.size", device.size, PAGE..=guest::DIRECTORY - device.address)?;
    ensure!(
        (device.address | device.size).is_multiple_of(PAGE),
        "device.address and device.size must be multiples of {PAGE}"
    );
    ensure!(
        !(device.address..device.address + device.size).contains(&FW_CFG),
        "device.address and device.size cover QEMU's fw_cfg at {FW_CFG:#x}, whose DMA would reach all memory"
    );
    device.irq.map_or(Ok(()), |irq| in_range("device.irq", irq, u64::from(UART_IRQ) + 1..=63))
}
