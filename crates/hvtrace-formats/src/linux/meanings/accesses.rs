//! What an exit touched: a port, device memory, a register or a page.

use hvtrace_model::{Activity, AddressSpace};

use crate::addresses::arm_register_number;
use crate::linux::codes::Detail;
use crate::linux::rule::{Layout, Logger, Rule, rule};

pub fn port(layout: Layout<'_>) -> Option<Rule> {
    let port = layout.required("port")?;
    let is_write = layout.optional("rw");
    let value = layout.optional("val");
    rule(Logger::IsSubject, move |_, record| {
        let address = record.get(port)?;
        let write = record.get(is_write).map(|is_write| is_write == 1);
        record.say(Activity::ExitAccess { space: AddressSpace::Port, address, write });
        if write == Some(true) && powers_off(address, record.get(value)?) {
            record.say(Activity::ExitDetail(Detail::PowerOff.code()));
        }
        Some(())
    })
}

/// Whether this write asks a PC to power off or reset. Its vCPU may then never run again.
fn powers_off(port: u64, value: u64) -> bool {
    match port {
        // ACPI's PM1 control register, where firmware puts it. Bit 13 starts the sleep.
        0x604 | 0xb004 => value & 1 << 13 != 0,
        // Cloud Hypervisor's sleep control register, with state S5 or a reset.
        0x600 => value == 0x34 || value == 1,
        // The chipset's reset register.
        0xcf9 => value & 1 << 2 != 0,
        // The keyboard controller's reset line, by which a Firecracker guest ends.
        0x64 => value == 0xfe,
        _ => false,
    }
}

pub fn mmio(layout: Layout<'_>) -> Option<Rule> {
    const WRITE: u64 = 2;
    let address = layout.required("gpa")?;
    let kind = layout.optional("type");
    rule(Logger::IsSubject, move |_, record| {
        let address = record.get(address)?;
        let write = record.get(kind).map(|kind| kind == WRITE);
        record.say(Activity::ExitAccess { space: AddressSpace::Mmio, address, write });
        Some(())
    })
}

/// KVM takes the fast way only for a doorbell, such as virtio's, which is always written.
pub fn doorbell(layout: Layout<'_>) -> Option<Rule> {
    let address = layout.required("gpa")?;
    rule(Logger::IsSubject, move |_, record| {
        let address = record.get(address)?;
        record.say(Activity::ExitAccess { space: AddressSpace::Mmio, address, write: Some(true) });
        Some(())
    })
}

pub fn page_fault(layout: Layout<'_>) -> Option<Rule> {
    let address = layout.required("fault_address").or(layout.required("ipa"))?;
    rule(Logger::IsSubject, move |_, record| {
        let address = record.get(address)?;
        record.say(Activity::ExitAccess { space: AddressSpace::Memory, address, write: None });
        Some(())
    })
}

pub fn model_specific_register(layout: Layout<'_>) -> Option<Rule> {
    /// The two that the fast path writes: the TSC deadline, and x2APIC's interrupt command.
    const FAST: [u64; 2] = [0x6e0, 0x830];
    let register = layout.required("ecx")?;
    let is_write = layout.optional("write");
    rule(Logger::IsSubject, move |cpu, record| {
        let address = record.get(register)?;
        if !FAST.contains(&address) {
            cpu.fast_path.rule_out();
        }
        let write = record.get(is_write).map(|is_write| is_write == 1);
        record.say(Activity::ExitAccess { space: AddressSpace::Register, address, write });
        Some(())
    })
}

pub fn system_register(layout: Layout<'_>) -> Option<Rule> {
    let fields = ["Op0", "Op1", "CRn", "CRm", "Op2"].map(|name| layout.optional(name));
    let is_write = layout.optional("is_write");
    rule(Logger::IsSubject, move |_, record| {
        let mut operands = [0; 5];
        for (operand, field) in operands.iter_mut().zip(fields) {
            *operand = record.get(field)?;
        }
        let address = arm_register_number(operands);
        let write = record.get(is_write).map(|is_write| is_write != 0);
        record.say(Activity::ExitAccess { space: AddressSpace::Register, address, write });
        Some(())
    })
}
