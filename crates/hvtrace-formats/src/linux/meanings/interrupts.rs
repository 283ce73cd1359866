//! The host's interrupt handlers, and the interrupts that KVM gives to guests.

use hvtrace_model::{Activity, Code, VirqTarget};

use super::exits::vmx_vector;
use crate::linux::codes::{Isa, Set};
use crate::linux::cpu::Cpu;
use crate::linux::record::{Number, Record};
use crate::linux::rule::{Layout, Logger, Rule, rule};

pub fn handler_entry(layout: Layout<'_>) -> Option<Rule> {
    let irq = layout.required("irq")?;
    let name = layout.text("name");
    rule(Logger::IsSubject, move |cpu, record| {
        let irq = record.code(Set::Irq, irq)?;
        cpu.name_code(record, irq, |record| record.text(name.as_ref()?));
        begin(cpu, record, irq);
        Some(())
    })
}

pub fn handler_exit(layout: Layout<'_>) -> Option<Rule> {
    end(Set::Irq, layout.required("irq")?)
}

pub fn softirq_entry(layout: Layout<'_>) -> Option<Rule> {
    let number = layout.required("vec")?;
    rule(Logger::IsSubject, move |cpu, record| {
        begin(cpu, record, record.code(Set::Softirq, number)?);
        Some(())
    })
}

pub fn softirq_exit(layout: Layout<'_>) -> Option<Rule> {
    end(Set::Softirq, layout.required("vec")?)
}

/// An x86 interrupt that has events of its own, such as `local_timer_entry`, is named after them.
pub fn vector_entry(layout: Layout<'_>) -> Option<Rule> {
    let vector = layout.required("vector")?;
    let name = layout.event.name.strip_suffix("_entry")?.to_string();
    rule(Logger::IsSubject, move |cpu, record| {
        let vector = record.code(Set::Vector, vector)?;
        cpu.name_code(record, vector, |_| Some(name.clone()));
        begin(cpu, record, vector);
        Some(())
    })
}

pub fn vector_exit(layout: Layout<'_>) -> Option<Rule> {
    end(Set::Vector, layout.required("vector")?)
}

#[inline]
fn begin(cpu: &mut Cpu, record: &mut Record<'_>, irq: Code) {
    cpu.handlers.begin();
    cpu.fast_path.rule_out();
    record.say(Activity::IrqBegin(irq));
}

fn end(set: Set, number: Number) -> Option<Rule> {
    rule(Logger::IsSubject, move |cpu, record| {
        cpu.handlers.end();
        record.say(Activity::IrqEnd(record.code(set, number)?));
        Some(())
    })
}

/// A vCPU's local APIC accepts an interrupt.
pub fn apic_accept(layout: Layout<'_>) -> Option<Rule> {
    apic_message(layout, |irq, target| Activity::VirqInjected { irq, target })
}

/// With APICv or AVIC this follows, and the guest takes the interrupt with no further event.
pub fn apic_post(layout: Layout<'_>) -> Option<Rule> {
    apic_message(layout, |irq, target| Activity::VirqPosted { irq, target })
}

fn apic_message(layout: Layout<'_>, activity: fn(Code, VirqTarget) -> Activity) -> Option<Rule> {
    /// The delivery modes above it are NMI, INIT and the like, for which no delivery is logged.
    const LOWEST_PRIORITY: u64 = 1;
    let vector = layout.required("vec")?;
    let apic_id = layout.required("apicid")?;
    let mode = layout.optional("dm");
    rule(Logger::IsWitness, move |cpu, record| {
        if record.get(mode).is_some_and(|mode| mode >> 8 & 7 > LOWEST_PRIORITY) {
            return None;
        }
        let apic_id = record.get(apic_id)? as u32;
        // A handler, such as VFIO's, injects for any VM, whichever thread it has interrupted.
        let target = match cpu.is_in_interrupt(record) {
            true => VirqTarget::InAnyVm(apic_id),
            false => VirqTarget::InOwnVm(apic_id),
        };
        record.say(activity(record.code(Set::Virq, vector)?, target));
        Some(())
    })
}

/// KVM hands an interrupt to the guest, which takes it at the coming entry.
pub fn x86_delivery(layout: Layout<'_>) -> Option<Rule> {
    let vector = layout.required("vector").or(layout.required("irq"))?;
    let is_instruction = layout.optional("soft");
    let is_repeat = layout.optional("reinjected");
    rule(Logger::IsSubject, move |_, record| {
        if !record.is_set(is_instruction) && !record.is_set(is_repeat) {
            record.say(Activity::VirqTaken(record.code(Set::Virq, vector)?));
        }
        Some(())
    })
}

/// On Intel, a guest hypervisor gets its interrupt inside the exit of its own guest. On AMD it
/// takes it afterwards in the usual way.
pub fn nested_delivery(layout: Layout<'_>) -> Option<Rule> {
    const EXTERNAL_INTERRUPT: u64 = 1;
    let reason = layout.required("exit_code")?;
    let information = layout.required("exit_int_info")?;
    let isa = layout.optional("isa");
    rule(Logger::IsSubject, move |_, record| {
        if record.get(reason)? == EXTERNAL_INTERRUPT && record.get(isa) != Some(Isa::Svm as u64) {
            let vector = vmx_vector(record.get(information)?)?;
            record.say(Activity::VirqTaken(Set::Virq.code(vector)));
        }
        Some(())
    })
}

/// A line of arm64's virtual interrupt controller changes its level.
pub fn vgic_line(layout: Layout<'_>) -> Option<Rule> {
    /// From here up an interrupt is shared. The kernel logs vCPU 0 for it, and routes it later.
    const FIRST_SHARED: u32 = 32;
    let irq = layout.required("irq")?;
    let vcpu_id = layout.required("vcpu_id")?;
    let level = layout.optional("level");
    rule(Logger::IsWitness, move |cpu, record| {
        if record.get(level) == Some(0) {
            return None;
        }
        let irq = record.code(Set::Virq, irq)?;
        let target = if irq.value < FIRST_SHARED {
            // A handler raises a private interrupt only for the vCPU that it interrupted.
            VirqTarget::InOwnVm(record.get(vcpu_id)? as u32)
        } else if cpu.is_in_interrupt(record) {
            // Neither the VM nor the vCPU is known.
            return None;
        } else {
            VirqTarget::AnyInOwnVm
        };
        record.say(Activity::VirqInjected { irq, target });
        Some(())
    })
}
