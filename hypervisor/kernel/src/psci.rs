//! PSCI 1.0 for guests.

use crate::cpu::Cpu;
use crate::trap;
use crate::vcpu::Vcpu;
use hypervisor_abi::call::psci::*;

const SUCCESS: i64 = 0;
const NOT_SUPPORTED: i64 = -1;
const INVALID_PARAMETERS: i64 = -2;
const ALREADY_ON: i64 = -4;
const ON_PENDING: i64 = -5;

#[derive(Clone, Copy)]
pub enum Power {
    Off,
    /// Asked to start, which its own CPU has yet to notice.
    Starting {
        entry: u64,
        arguments: [u64; 7],
    },
    On,
}

impl Power {
    pub fn take_start(&mut self) -> Option<(u64, [u64; 7])> {
        let Self::Starting { entry, arguments } = *self else { return None };
        *self = Self::On;
        Some((entry, arguments))
    }
}

pub fn handle(cpu: &mut Cpu, vcpu: &mut Vcpu, function: u32, [x1, x2, x3]: [u64; 3]) -> i64 {
    let vm = vcpu.vm;
    // A vCPU's affinity is its number.
    let target = vm.vcpus.get(x1 as usize);
    match (function, target) {
        (VERSION, _) => return 0x1_0000,
        (FEATURES, _) => match x1 as u32 {
            VERSION | FEATURES | CPU_SUSPEND | CPU_OFF | CPU_ON | AFFINITY_INFO | SYSTEM_OFF
            | SYSTEM_RESET => {}
            _ => return NOT_SUPPORTED,
        },
        (CPU_SUSPEND, _) => trap::wait_for_interrupt(cpu, vcpu),
        (CPU_OFF, _) => vcpu.power_off(cpu),
        (CPU_ON | AFFINITY_INFO, None) => return INVALID_PARAMETERS,
        (CPU_ON, Some(target)) => {
            match &mut *target.power.lock() {
                Power::On => return ALREADY_ON,
                Power::Starting { .. } => return ON_PENDING,
                off => *off = Power::Starting { entry: x2, arguments: [x3, 0, 0, 0, 0, 0, 0] },
            }
            cpu.notify(target.cpu);
        }
        (AFFINITY_INFO, Some(target)) => {
            return match *target.power.lock() {
                Power::On => 0,
                Power::Off => 1,
                Power::Starting { .. } => 2,
            };
        }
        (SYSTEM_OFF, _) => vm.stop(cpu, format_args!("powered off")),
        // Its image has been overwritten by now, so there is nothing to boot again.
        (SYSTEM_RESET, _) => vm.stop(cpu, format_args!("asked for a reset, and was stopped")),
        _ => return NOT_SUPPORTED,
    }
    SUCCESS
}
