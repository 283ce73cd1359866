//! A vCPU of a VM, or a thread of a process: the part that only its own CPU touches.

use crate::arch::context::{FloatRegisters, OptionalRegisters, SystemRegisters};
use crate::arch::world::Registers;
use crate::cpu::{Cpu, NEVER};
use crate::devices::{passthrough, vgic};
use crate::pmu::Monitors;
use crate::psci::Power;
use crate::vm::{SharedVcpu, Vm};
use crate::{boot_log, messages};
use aarch64_cpu::registers::{CNTV_CTL_EL0, HCR_EL2, Writeable};
use hvtrace_arm::ev;
use hypervisor_abi::pct::Kind;

pub use ev::State;

/// EL1 on its own stack, with every exception masked.
pub const PSTATE_EL1: u64 = 0x3c5;

pub struct Vcpu {
    pub vm: &'static Vm,
    pub number: u16,
    pub shared: &'static SharedVcpu,
    /// The running vCPU is `Runnable` too.
    pub state: State,
    /// While blocked: when its sleep ends or its virtual timer fires.
    pub wake_at: u64,
    /// As an interrupt service thread, it is between one wait and the next.
    pub serving_irq: bool,
    /// As a thread, it waits in a call that it will repeat.
    pub in_call: bool,
    pub registers: Registers,
    pub interface: vgic::Interface,
    pub monitors: Option<Monitors>,
    system: SystemRegisters,
    optional: OptionalRegisters,
    float: FloatRegisters,
}

impl Vcpu {
    pub fn new(vm: &'static Vm, number: usize) -> Self {
        Self {
            vm,
            number: number as u16,
            shared: &vm.vcpus[number],
            state: State::Offline,
            wake_at: NEVER,
            serving_irq: false,
            in_call: false,
            registers: Registers::default(),
            interface: vgic::Interface::default(),
            monitors: Monitors::new(vm),
            system: SystemRegisters::default(),
            optional: OptionalRegisters::default(),
            float: FloatRegisters::default(),
        }
    }

    pub fn is_thread(&self) -> bool {
        self.vm.kind != Kind::Vm
    }

    /// One of its values as the hypervisor's pool may show it: the secure process's are all 0.
    pub fn disclosed(&self, value: u64) -> u64 {
        if self.vm.kind == Kind::Secure { 0 } else { value }
    }

    /// Its pid and tid in the trace.
    pub fn ids(&self) -> (u32, u32) {
        (self.vm.id.into(), self.number.into())
    }

    /// Takes its state out of the CPU.
    pub fn save(&mut self, cpu: &mut Cpu) {
        if let Some(monitors) = &mut self.monitors {
            monitors.save(cpu, self.vm, self.number);
        }
        self.system.save();
        self.optional.save();
        self.float.save();
        self.interface.save();
        CNTV_CTL_EL0.set(0);
    }

    /// Puts its state in the CPU.
    pub fn restore(&self, cpu: &Cpu) {
        use HCR_EL2::*;
        let common = VM::SET + RW::SET + FWB::SET + AMO::SET + IMO::SET + FMO::SET + SWIO::SET;
        let traps =
            TWI::SET + TSC::SET + TID3::SET + TIDCP::SET + TACR::SET + TLOR::SET + TERR::SET;
        // A process has no EL1 under it: its exceptions come straight here.
        let native = TGE.val(self.is_thread().into()) + DC.val(self.is_thread().into());
        HCR_EL2.write(common + traps + native + PTW::SET);
        msr!(vttbr_el2, self.vm.vttbr);
        self.system.restore();
        self.optional.restore();
        self.float.restore();
        self.interface.restore(cpu, self.shared);
        if let Some(monitors) = &self.monitors {
            monitors.restore(cpu, self);
        }
    }

    /// Gives up the CPU, until an interrupt or `wake_at`.
    pub fn block(&mut self, cpu: &mut Cpu, state: State, wake_at: u64) {
        (self.state, self.wake_at) = (state, wake_at);
        cpu.reschedule = true;
        if self.is_thread() {
            trace!(cpu.tracer, ev::thread_block(self.vm.id, self.number, state));
        }
    }

    pub fn wake(&mut self, cpu: &mut Cpu) {
        (self.state, self.wake_at) = (State::Runnable, NEVER);
        cpu.reschedule = true;
        trace!(cpu.tracer, ev::vcpu_wake(self.vm.id, self.number));
        if self.is_thread() {
            trace!(cpu.tracer, ev::thread_wake(self.vm.id, self.number));
        }
    }

    pub fn power_off(&mut self, cpu: &mut Cpu) {
        (self.state, self.wake_at) = (State::Offline, NEVER);
        cpu.reschedule = true;
        *self.shared.power.lock() = Power::Off;
        if self.is_thread() {
            trace!(cpu.tracer, ev::thread_exit(self.vm.id, self.number));
        }
        if self.vm.vcpus.iter().all(|vcpu| matches!(*vcpu.power.lock(), Power::Off)) {
            self.vm.stop(cpu, format_args!("ended"));
        }
    }

    /// Acts on what has been asked of it since the scheduler last looked.
    pub fn update_state(&mut self, cpu: &mut Cpu, loaded: bool) {
        match self.state {
            State::Offline if loaded || self.vm.is_stopped() => {}
            State::Offline => self.start_if_asked(cpu),
            _ if self.vm.is_stopped() => {
                self.power_off(cpu);
                if !loaded {
                    trace!(cpu.tracer, ev::vcpu_state(self.vm.id, self.number, self.state));
                }
            }
            State::WaitingForInterrupt if self.shared.interrupts.deliverable() != 0 => {
                self.wake(cpu)
            }
            State::WaitingForMessage | State::WaitingForReply if messages::ends_wait(self) => {
                self.wake(cpu)
            }
            _ => {}
        }
    }

    fn start_if_asked(&mut self, cpu: &mut Cpu) {
        const SCTLR_EL1_RES1: u64 = 0x30d0_0800;
        const EL0_READS_COUNTER: u64 = 1 << 1;
        let Some((entry, arguments)) = self.shared.power.lock().take_start() else { return };
        *self = Self::new(self.vm, self.number.into());
        self.registers.pc = entry;
        self.registers.x[..7].copy_from_slice(&arguments);
        self.registers.x[7] = self.number.into();
        self.system.sctlr_el1 = SCTLR_EL1_RES1;
        self.system.vmpidr_el2 = 1 << 31 | u64::from(self.number);
        self.shared.interrupts.reset();
        passthrough::vcpu_started(cpu, self.vm);
        _ = boot_log::log_for(self.vm, format_args!("vCPU {} runnable", self.number));
        if self.is_thread() {
            self.system.cntkctl_el1 = EL0_READS_COUNTER;
            trace!(cpu.tracer, ev::thread_create(self.vm.id, self.number, entry));
        } else {
            self.registers.pstate = PSTATE_EL1;
        }
        self.wake(cpu);
    }
}
