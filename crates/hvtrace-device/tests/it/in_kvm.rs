//! The adapter's interrupts, against real KVM. The example VMM covers its accesses.

use hvtrace_device::adapters::{set_irq_line, signal_msi};
use kvm_bindings::{KVM_IRQCHIP_PIC_MASTER, kvm_irqchip, kvm_msi};
use kvm_ioctls::Kvm;

use crate::support::{Bench, inner_records};

/// Offsets of a local APIC's registers: the one that enables it, and the pending vectors.
const SPURIOUS: usize = 0xf0;
const REQUESTED: usize = 0x200;

#[test]
#[ignore = "`cargo xtask test kvm` runs it in the lab"]
fn interrupts_are_logged_and_reach_their_controllers() {
    assert!(std::env::var_os("HVTRACE_IN_LAB").is_some(), "only the lab's KVM is to be used");
    let vm = Kvm::new().unwrap().create_vm().unwrap();
    vm.create_irq_chip().unwrap();
    let vcpu = vm.create_vcpu(0).unwrap();
    let mut apic = vcpu.get_lapic().unwrap();
    apic.regs[SPURIOUS + 1] |= 1;
    vcpu.set_lapic(&apic).unwrap();
    let lines = || {
        let mut chip = kvm_irqchip { chip_id: KVM_IRQCHIP_PIC_MASTER, ..Default::default() };
        vm.get_irqchip(&mut chip).unwrap();
        // SAFETY: this chip is a PIC.
        unsafe { chip.chip.pic.last_irr }
    };

    let trace = Bench::new().record(|tracer| {
        let net = tracer.device("net").unwrap();
        for (active, expected) in [(true, 1 << 5), (false, 0)] {
            set_irq_line(&net, &vm, 5, active).unwrap();
            assert_eq!(lines(), expected);
        }
        let msi =
            kvm_msi { address_lo: 0xfee0_0000, address_hi: 1, data: 0x41, ..Default::default() };
        assert_eq!(signal_msi(&net, &vm, msi), Ok(1));
    });
    // Each register has 32 vectors, and they are 16 bytes apart.
    assert_eq!(vcpu.get_lapic().unwrap().regs[REQUESTED + 0x41 / 32 * 16], 1 << (0x41 % 32));
    let expected = [
        "irq_line device=0 vcpu=-1 line=5 level=high",
        "irq_line device=0 vcpu=-1 line=5 level=low",
        "msi device=0 vcpu=-1 value=0x41 address=0x1fee00000",
    ];
    assert_eq!(inner_records(&trace), expected);
}
