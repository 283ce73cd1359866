//! The machine that a Linux guest is told about.

use crate::{Partition, Platform};
use hvtrace_arm::{DEVICE_TREE_COMPATIBLE, DEVICE_TREE_NODE, PAGE_BYTES};
use hypervisor_abi::layout::*;
use std::ops::Range;
use vm_fdt::{FdtWriter, FdtWriterResult as Result};

const PAGE: u64 = PAGE_BYTES as u64;
const GIC_PHANDLE: u32 = 1;

/// The three cells of a level-triggered interrupt.
fn interrupt(irq: u32) -> [u32; 3] {
    if irq < 32 { [1, irq - 16, 4] } else { [0, irq - 32, 4] }
}

fn node(
    tree: &mut FdtWriter,
    name: &str,
    fill: impl FnOnce(&mut FdtWriter) -> Result<()>,
) -> Result<()> {
    let node = tree.begin_node(name)?;
    fill(tree)?;
    tree.end_node(node)
}

pub fn build(platform: &Platform, vm: &Partition, initramfs: Range<u64>) -> Result<Vec<u8>> {
    let vcpus = vm.affinity.len() as u32;
    let mut tree = FdtWriter::new()?;
    node(&mut tree, "", |tree| {
        tree.property_string("compatible", "linux,dummy-virt")?;
        tree.property_u32("#address-cells", 2)?;
        tree.property_u32("#size-cells", 2)?;
        tree.property_u32("interrupt-parent", GIC_PHANDLE)?;
        node(tree, "chosen", |tree| {
            // The self-tests of the ciphers take seconds under emulation.
            let usual = "console=ttyAMA0 quiet panic=-1 nokaslr cryptomgr.notests";
            tree.property_string("bootargs", &format!("{usual} {}", vm.bootargs))?;
            tree.property_string("stdout-path", &format!("/serial@{UART:x}"))?;
            tree.property_u64("linux,initrd-start", initramfs.start)?;
            tree.property_u64("linux,initrd-end", initramfs.end)
        })?;
        node(tree, &format!("memory@{RAM:x}"), |tree| {
            tree.property_string("device_type", "memory")?;
            tree.property_array_u64("reg", &[RAM, vm.memory])
        })?;
        node(tree, "cpus", |tree| cpus(tree, vcpus))?;
        node(tree, "psci", |tree| {
            tree.property_string("compatible", "arm,psci-1.0")?;
            tree.property_string("method", "hvc")
        })?;
        node(tree, &format!("interrupt-controller@{GIC_DISTRIBUTOR:x}"), |tree| {
            let redistributors = GIC_REDISTRIBUTOR_SIZE * u64::from(vcpus);
            tree.property_string("compatible", "arm,gic-v3")?;
            tree.property_null("interrupt-controller")?;
            tree.property_u32("#interrupt-cells", 3)?;
            tree.property_array_u64(
                "reg",
                &[GIC_DISTRIBUTOR, GIC_DISTRIBUTOR_SIZE, GIC_REDISTRIBUTORS, redistributors],
            )?;
            tree.property_phandle(GIC_PHANDLE)
        })?;
        node(tree, "timer", |tree| {
            tree.property_string("compatible", "arm,armv8-timer")?;
            tree.property_null("always-on")?;
            // The binding lists all four timers. A guest uses the third.
            tree.property_array_u32(
                "interrupts",
                [29, 30, VIRTUAL_TIMER_IRQ, 26].map(interrupt).as_flattened(),
            )
        })?;
        node(tree, &format!("serial@{UART:x}"), |tree| {
            tree.property_string("compatible", "arm,sbsa-uart")?;
            tree.property_array_u64("reg", &[UART, PAGE])?;
            tree.property_array_u32("interrupts", &interrupt(UART_IRQ))?;
            tree.property_u32("current-speed", 115_200)
        })?;
        monitors(tree, platform, vm)?;
        if platform.has_tracing() {
            node(tree, &format!("{DEVICE_TREE_NODE}@{:x}", guest::DIRECTORY), |tree| {
                tree.property_string("compatible", DEVICE_TREE_COMPATIBLE)?;
                tree.property_array_u64("reg", &[guest::DIRECTORY, PAGE, guest::CONTROL, PAGE])
            })?;
        }
        Ok(())
    })?;
    tree.finish()
}

fn monitors(tree: &mut FdtWriter, platform: &Platform, vm: &Partition) -> Result<()> {
    if vm.pmu_rights().has_pmu() {
        node(tree, "pmu", |tree| {
            tree.property_string("compatible", "arm,armv8-pmuv3")?;
            tree.property_array_u32("interrupts", &interrupt(PMU_IRQ))
        })?;
    }
    let Some(uncore) = platform.uncore_of(vm) else { return Ok(()) };
    let Some(compatible) = &uncore.compatible else { return Ok(()) };
    node(tree, &format!("uncore-pmu@{:x}", uncore.address), |tree| {
        tree.property_string("compatible", compatible)?;
        tree.property_array_u64("reg", &[uncore.address, uncore.size])?;
        uncore
            .irq
            .map_or(Ok(()), |irq| tree.property_array_u32("interrupts", &interrupt(irq as u32)))
    })
}

fn cpus(tree: &mut FdtWriter, count: u32) -> Result<()> {
    tree.property_u32("#address-cells", 1)?;
    tree.property_u32("#size-cells", 0)?;
    (0..count).try_for_each(|number| {
        node(tree, &format!("cpu@{number}"), |tree| {
            tree.property_string("device_type", "cpu")?;
            tree.property_string("compatible", "arm,armv8")?;
            tree.property_string("enable-method", "psci")?;
            tree.property_u32("reg", number)
        })
    })
}
