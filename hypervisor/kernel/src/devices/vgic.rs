//! Virtual interrupts: 32 private and 32 shared, all in group 1.
//!
//! Any CPU may set a bit in a vCPU's `pending`. Its own CPU moves those bits to the list registers
//! before an entry, and the guest takes and ends them there without an exit. A maintenance
//! interrupt comes when there is room for more, or when the guest ends a *held* interrupt: a
//! level-triggered physical one, which we keep masked until then.

use crate::arch::gic::{self, FIRST_SHARED_IRQ, LIST_REGISTERS};
use crate::cpu::Cpu;
use crate::vcpu::Vcpu;
use crate::vm::{SharedVcpu, Vm};
use aarch64_cpu::registers::{ICH_HCR_EL2, Writeable};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};
use hvtrace_arm::ev;
use hypervisor_abi::layout::VIRTUAL_TIMER_IRQ;

/// Private physical interrupts that belong to whichever vCPU is loaded.
const FORWARDED: [u32; 1] = [VIRTUAL_TIMER_IRQ];

const LIST_ACTIVE: u64 = 1 << 63;
const LIST_PENDING: u64 = 1 << 62;
const LIST_GROUP_1: u64 = 1 << 60;
const LIST_PRIORITY_SHIFT: u32 = 48;
const LIST_NOTIFY_END: u64 = 1 << 41;

/// A VM's settings for its shared interrupts.
#[derive(Default)]
pub struct Distributor {
    pub(super) control: AtomicU32,
    pub(super) priorities: [AtomicU8; 32],
    pub(super) targets: [AtomicU8; 32],
}

impl Distributor {
    /// The vCPU that gets a shared interrupt.
    pub fn target(&self, irq: u32) -> usize {
        self.targets[(irq - FIRST_SHARED_IRQ) as usize].load(SeqCst).into()
    }
}

/// A vCPU's interrupts, with a bit for each in every word.
#[derive(Default)]
pub struct Interrupts {
    pub(super) pending: AtomicU64,
    /// The upper half is the same in all the vCPUs of a VM.
    pub(super) enabled: AtomicU64,
    pub(super) held: AtomicU64,
    pub(super) priorities: [AtomicU8; 32],
}

impl Interrupts {
    pub fn deliverable(&self) -> u64 {
        self.pending.load(SeqCst) & self.enabled.load(SeqCst)
    }

    pub fn hold(&self, irq: u32) {
        self.held.fetch_or(1 << irq, SeqCst);
    }

    pub fn is_held(&self, irq: u32) -> bool {
        self.held.load(SeqCst) & 1 << irq != 0
    }

    /// Forgets the held interrupts of a vCPU that is starting again.
    pub fn reset(&self) {
        self.pending.fetch_and(!self.held.swap(0, SeqCst), SeqCst);
    }

    /// A thread has no GIC, only this one signal.
    pub fn signal_thread(&self) {
        self.enabled.store(1, SeqCst);
        self.pending.store(1, SeqCst);
    }

    pub fn take_signal(&self) -> bool {
        self.pending.swap(0, SeqCst) != 0
    }
}

/// Makes `irq` pending in a vCPU, from any CPU.
pub fn inject(cpu: &mut Cpu, vm: &Vm, number: usize, irq: u32) {
    let Some(target) = vm.vcpus.get(number) else { return };
    trace!(cpu.tracer, ev::virq_begin(irq as u16, vm.id));
    trace!(cpu.tracer, ev::virq_pending(irq as u16, vm.id, number as u16));
    target.interrupts.pending.fetch_or(1 << irq, SeqCst);
    let delivered = target.interrupts.enabled.load(SeqCst) & 1 << irq != 0;
    if delivered {
        cpu.notify(target.cpu);
    }
    trace!(cpu.tracer, ev::virq_end(irq as u16, vm.id, delivered));
}

/// Passes one of [`FORWARDED`] on to the loaded vCPU.
pub fn forward(cpu: &mut Cpu, vcpu: &Vcpu, irq: u32) {
    gic::set_enabled(cpu.id, irq, false);
    vcpu.shared.interrupts.hold(irq);
    inject(cpu, vcpu.vm, vcpu.number.into(), irq);
}

/// Emulates a write to ICC_SGI1R_EL1.
pub fn send_software_interrupt(cpu: &mut Cpu, sender: &Vcpu, value: u64) {
    const ALL_OTHERS: u64 = 1 << 40;
    const OTHER_CLUSTER: u64 = 0x00ff_f0ff_00ff_0000;
    let targets = match value {
        _ if value & ALL_OTHERS != 0 => !(1 << sender.number),
        _ if value & OTHER_CLUSTER != 0 => 0,
        _ => value,
    };
    for number in (0..sender.vm.vcpus.len()).filter(|number| targets & 1 << number != 0) {
        inject(cpu, sender.vm, number, (value >> 24 & 0xf) as u32);
    }
}

/// A vCPU's list registers. All but `restore` need the vCPU to be loaded.
#[derive(Default)]
pub struct Interface {
    saved: [u64; LIST_REGISTERS],
}

impl Interface {
    pub fn save(&mut self) {
        self.saved = gic::read_list();
        ICH_HCR_EL2.set(0);
    }

    pub fn restore(&self, cpu: &Cpu, vcpu: &SharedVcpu) {
        gic::write_list(self.saved);
        ICH_HCR_EL2.write(ICH_HCR_EL2::En::SET);
        for irq in FORWARDED {
            gic::set_enabled(cpu.id, irq, !vcpu.interrupts.is_held(irq));
        }
    }

    pub fn has_pending(&self, vcpu: &SharedVcpu) -> bool {
        let waits = |entry: &u64| entry & (LIST_PENDING | LIST_ACTIVE) == LIST_PENDING;
        vcpu.interrupts.deliverable() != 0 || gic::read_list().iter().any(waits)
    }

    /// Moves pending interrupts to the list registers.
    #[inline]
    pub fn deliver(&mut self, cpu: &Cpu, vm: &Vm, vcpu: &SharedVcpu) {
        let waiting = vcpu.interrupts.deliverable();
        if waiting != 0 && vm.kind == hypervisor_abi::pct::Kind::Vm {
            Self::fill_list(cpu, vm, &vcpu.interrupts, waiting);
        }
    }

    #[inline(never)]
    fn fill_list(cpu: &Cpu, vm: &Vm, interrupts: &Interrupts, mut waiting: u64) {
        let priority = |irq: u32| match irq.checked_sub(FIRST_SHARED_IRQ) {
            None => interrupts.priorities[irq as usize].load(SeqCst),
            Some(shared) => vm.distributor.priorities[shared as usize].load(SeqCst),
        };
        let in_use = |entry: u64| entry & (LIST_PENDING | LIST_ACTIVE | LIST_NOTIFY_END) != 0;
        let mut list = gic::read_list();
        while let Some(irq) = bits(waiting).min_by_key(|&irq| priority(irq)) {
            // An interrupt must never be in two list registers.
            if let Some(entry) =
                list.iter_mut().find(|entry| in_use(**entry) && **entry as u32 == irq)
            {
                *entry |= LIST_PENDING;
            } else if let Some(entry) = list.iter_mut().find(|entry| !in_use(**entry)) {
                let notify = if interrupts.is_held(irq) { LIST_NOTIFY_END } else { 0 };
                let priority = u64::from(priority(irq)) << LIST_PRIORITY_SHIFT;
                *entry = LIST_PENDING | LIST_GROUP_1 | priority | notify | u64::from(irq);
            } else {
                break;
            }
            trace!(cpu.tracer, ev::virq_listed(irq as u16));
            waiting &= !(1 << irq);
            interrupts.pending.fetch_and(!(1 << irq), SeqCst);
        }
        gic::write_list(list);
        ICH_HCR_EL2.write(ICH_HCR_EL2::En::SET + ICH_HCR_EL2::UIE.val((waiting != 0).into()));
    }

    /// Handles a maintenance interrupt: releases the held interrupts that the guest has ended.
    pub fn maintain(&mut self, cpu: &Cpu, vcpu: &SharedVcpu) {
        let mut list = gic::read_list();
        for slot in bits(mrs!(ich_eisr_el2)) {
            let irq = core::mem::take(&mut list[slot as usize]) as u32;
            vcpu.interrupts.held.fetch_and(!(1 << irq), SeqCst);
            gic::set_enabled(cpu.id, irq, true);
        }
        gic::write_list(list);
        // The next entry asks again if interrupts still wait for room.
        ICH_HCR_EL2.write(ICH_HCR_EL2::En::SET);
        crate::arch::isb();
    }
}

/// The positions of the set bits.
pub(super) fn bits(mut word: u64) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(bit)
    })
}
