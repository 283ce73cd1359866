//! The performance monitors: a PMU for each vCPU that has the right, and our own counts of what
//! each vCPU executes.
//!
//! While no such vCPU is loaded, its counters are stopped and the registers trap. So a switch
//! between other vCPUs has nothing to do here.

use crate::arch::{gic, pmu as hardware, pmu::Hardware};
use crate::cpu::Cpu;
use crate::devices::vgic;
use crate::vcpu::Vcpu;
use crate::vm::Vm;
use hvtrace_arm::ev;
use hvtrace_arm::pmu::{Register, Registers, State, Version};
use hypervisor_abi::layout::PMU_IRQ;

/// CPU_CYCLES and INST_RETIRED. With no filter bits, they count at EL0 and EL1 only.
const OWN_EVENTS: [u64; 2] = [0x11, 0x08];

/// Bits of PMCR_EL0.
const RESET_EVENT_COUNTERS: u64 = 1 << 1;
const CYCLES_STOP_WITH_EVENTS: u64 = 1 << 5;
const COUNTERS_SHIFT: u32 = 11;

/// A vCPU's use of the PMU.
pub struct Monitors {
    version: Version,
    /// Ours come after these.
    guest_counters: usize,
    guest: Option<State>,
    /// Its totals of [`OWN_EVENTS`], if we log them.
    totals: Option<[u64; 2]>,
}

fn logs_counters() -> bool {
    hvtrace::ENABLED && crate::platform().log_pmu_counters != 0
}

/// This CPU's version and its counters for guests. Stops the boot if the PMU will not do.
fn probe() -> (Version, usize) {
    let field = if logs_counters() { "log_pmu_counters" } else { "enable_pmu_virtualization" };
    let version = Version::check(mrs!(id_aa64dfr0_el1));
    let version = version.unwrap_or_else(|error| panic!("{field} cannot work: {error}"));
    let (all, own) = (hardware::event_counters(), usize::from(logs_counters()) * OWN_EVENTS.len());
    assert!(all > own, "{field} needs more than {own} event counters, and this CPU has {all}");
    (version, all - own)
}

pub fn init_cpu() {
    if logs_counters() || crate::platform().partitions().iter().any(|vm| vm.has_pmu != 0) {
        let (version, guest_counters) = probe();
        hardware::init(version, guest_counters);
    }
}

/// The PMUVer field of ID_AA64DFR0_EL1, in its place, as `vm` sees it.
pub fn version_field(vm: &Vm) -> u64 {
    if vm.config.has_pmu != 0 { mrs!(id_aa64dfr0_el1) & 0xf00 } else { 0 }
}

impl Monitors {
    pub fn new(vm: &Vm) -> Option<Self> {
        let has_pmu = vm.config.has_pmu != 0;
        (has_pmu || logs_counters()).then(probe).map(|(version, guest_counters)| Self {
            version,
            guest_counters,
            guest: has_pmu.then(|| State::new(guest_counters)),
            totals: logs_counters().then_some([0; 2]),
        })
    }

    #[inline(never)]
    pub fn save(&mut self, cpu: &mut Cpu, vm: &Vm, number: u16) {
        if let Some(guest) = &mut self.guest {
            guest.save(&mut Hardware);
            hardware::close();
            gic::set_enabled(cpu.id, PMU_IRQ, false);
            // An overflow that we have not yet heard of must still wake the vCPU.
            let interrupts = &vm.vcpus[usize::from(number)].interrupts;
            if guest.is_interrupting() && !interrupts.is_held(PMU_IRQ) {
                interrupts.hold(PMU_IRQ);
                vgic::inject(cpu, vm, number.into(), PMU_IRQ);
            }
        }
        if let Some(totals) = &mut self.totals {
            for (counter, total) in (self.guest_counters as u64..).zip(&mut *totals) {
                Hardware.write(Register::Selr, counter);
                *total += Hardware.read(Register::XevCntr);
            }
            trace!(cpu.tracer, ev::vcpu_counters(vm.id, number, totals[0], totals[1]));
        }
    }

    #[inline(never)]
    pub fn restore(&self, cpu: &Cpu, vcpu: &Vcpu) {
        if self.totals.is_some() {
            // Set up afresh each time, because QEMU lets a guest with a PMU reach these too.
            for (counter, event) in (self.guest_counters as u64..).zip(OWN_EVENTS) {
                Hardware.write(Register::Selr, counter);
                Hardware.write(Register::XevTyper, event);
                Hardware.write(Register::XevCntr, 0);
                Hardware.write(Register::IntEnClr, 1 << counter);
                Hardware.write(Register::OvsClr, 1 << counter);
                Hardware.write(Register::CntEnSet, 1 << counter);
            }
        }
        if let Some(guest) = &self.guest {
            guest.restore(&mut Hardware);
            hardware::open(self.version);
            gic::set_enabled(cpu.id, PMU_IRQ, !vcpu.shared.interrupts.is_held(PMU_IRQ));
        }
    }

    /// Emulates PMCR_EL0 on a PMU before v3p5, where its DP bit has to stay set to keep our cycles
    /// out of the guest's count.
    pub fn control(&self, write: Option<u64>) -> Option<u64> {
        self.guest.as_ref()?;
        if let Some(value) = write {
            Hardware.write(Register::Cr, value & !RESET_EVENT_COUNTERS | CYCLES_STOP_WITH_EVENTS);
            // From EL2 that bit would reset our counters too.
            if value & RESET_EVENT_COUNTERS != 0 {
                let selected = Hardware.read(Register::Selr);
                for counter in 0..self.guest_counters as u64 {
                    Hardware.write(Register::Selr, counter);
                    Hardware.write(Register::XevCntr, 0);
                }
                Hardware.write(Register::Selr, selected);
            }
        }
        let counters = (self.guest_counters as u64) << COUNTERS_SHIFT;
        Some(Hardware.read(Register::Cr) & !(0x1f << COUNTERS_SHIFT) | counters)
    }
}
