//! The memory-mapped registers of the virtual GICv3. Those not named read as zero.

use super::{Access, vgic};
use crate::arch::gic::{FIRST_SHARED_IRQ, offset::*};
use crate::cpu::Cpu;
use crate::vm::Vm;
use core::sync::atomic::{AtomicU8, Ordering::SeqCst};
use hypervisor_abi::layout::GIC_REDISTRIBUTOR_SIZE;

const VERSION_3: u64 = 0x30;

pub fn distributor(cpu: &mut Cpu, vm: &Vm, access: Access) -> u64 {
    const TYPER: u64 = 0x4;
    const ROUTES: u64 = IROUTER + 8 * FIRST_SHARED_IRQ as u64;
    const AFFINITY_ROUTING_AND_ONE_SECURITY_STATE: u64 = 0x50;
    let distributor = &vm.distributor;
    if let Some(access) = access.within(IPRIORITYR + u64::from(FIRST_SHARED_IRQ), 32) {
        return bytes(&distributor.priorities, access);
    }
    if let Some(route) = access.within(ROUTES, 8 * 32).filter(|route| route.address % 8 == 0) {
        return bytes(
            &distributor.targets,
            Access { address: route.address / 8, width: 1, ..route },
        );
    }
    match (access.address, access.write) {
        (CTLR, Some(value)) => distributor.control.swap(value as u32 & 0b11, SeqCst).into(),
        (CTLR, None) => {
            u64::from(distributor.control.load(SeqCst)) | AFFINITY_ROUTING_AND_ONE_SECURITY_STATE
        }
        // Ten bits of interrupt id, and 64 interrupts.
        (TYPER, _) => 9 << 19 | 1,
        (PIDR2, _) => VERSION_3,
        // The second word of each bitmap covers the shared interrupts.
        (address, write) => bitmap(cpu, vm, None, address.wrapping_sub(4), write),
    }
}

pub fn redistributor(cpu: &mut Cpu, vm: &Vm, access: Access) -> u64 {
    const TYPER: u64 = 0x8;
    const TYPER_AFFINITY: u64 = 0xc;
    let number = access.address / GIC_REDISTRIBUTOR_SIZE;
    let access = Access { address: access.address % GIC_REDISTRIBUTOR_SIZE, ..access };
    if let Some(access) = access.within(SECOND_FRAME + IPRIORITYR, 32) {
        return bytes(&vm.vcpus[number as usize].interrupts.priorities, access);
    }
    let is_last = number + 1 == vm.vcpus.len() as u64;
    match access.address {
        TYPER => number << 32 | number << 8 | u64::from(is_last) << 4,
        TYPER_AFFINITY => number,
        PIDR2 => VERSION_3,
        address => {
            bitmap(cpu, vm, Some(number as usize), address.wrapping_sub(SECOND_FRAME), access.write)
        }
    }
}

/// A register with a bit for each private interrupt of `owner`, or else for each shared one.
fn bitmap(cpu: &mut Cpu, vm: &Vm, owner: Option<usize>, register: u64, write: Option<u64>) -> u64 {
    let (vcpus, shift) = match owner {
        Some(number) => (&vm.vcpus[number..=number], 0),
        None => (&vm.vcpus[..], FIRST_SHARED_IRQ),
    };
    let bits = (write.unwrap_or(0) & 0xffff_ffff) << shift;
    let mut value = 0;
    for vcpu in vcpus {
        let interrupts = &vcpu.interrupts;
        value |= match register {
            IGROUPR => !0,
            ISENABLER => interrupts.enabled.fetch_or(bits, SeqCst),
            ICENABLER => interrupts.enabled.fetch_and(!bits, SeqCst),
            ISPENDR => interrupts.pending.load(SeqCst),
            // A held interrupt's line is still high, so it stays pending.
            ICPENDR => interrupts.pending.fetch_and(!bits | interrupts.held.load(SeqCst), SeqCst),
            _ => 0,
        };
        if register == ISENABLER && interrupts.deliverable() & bits != 0 {
            cpu.notify(vcpu.cpu);
        }
    }
    if register == ISPENDR {
        for irq in vgic::bits(bits) {
            vgic::inject(cpu, vm, owner.unwrap_or_else(|| vm.distributor.target(irq)), irq);
        }
    }
    value >> shift & 0xffff_ffff
}

/// A register with a byte for each interrupt.
fn bytes(array: &[AtomicU8], access: Access) -> u64 {
    let touched = array.iter().skip(access.address as usize).take(access.width as usize);
    touched.zip((0..).step_by(8)).fold(0, |value, (byte, shift): (_, u32)| {
        if let Some(new) = access.write {
            byte.store((new >> shift) as u8, SeqCst);
        }
        value | u64::from(byte.load(SeqCst)) << shift
    })
}
