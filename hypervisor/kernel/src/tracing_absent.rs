//! What a production or test build has in place of `tracing.rs`.

use crate::arch::stage2::AddressSpace;
use crate::{cpu::Cpu, devices::Access, vcpu::Vcpu, vm::Vm};
use hvtrace::{Sink, Switches, Writer};
use hvtrace_arm::CallError;
use hypervisor_abi::pct::{Partition, Platform};

/// Lets the trace points be type-checked. They generate no code.
pub struct Tracer;

impl Tracer {
    pub fn new(_: usize) -> Self {
        Self
    }
}

impl Sink for Tracer {
    fn switches(&self) -> &Switches {
        unreachable!()
    }

    fn now(&self) -> u64 {
        unreachable!()
    }

    fn with_writer(&self, _: impl FnOnce(&Writer<'_>)) {}
}

pub fn init(_: &Platform) {}

pub fn map_pools(_: &mut AddressSpace, _: &Partition) {}

pub fn start_cpu(_: &mut Cpu) {}

pub fn describe_if_asked(_: &Cpu, _: &[Vcpu], _: Option<usize>) {}

pub fn serve_mailbox(_: &mut Cpu) {}

pub fn hypercall(_: &Cpu, _: &Vcpu, _: u32, _: [u64; 3]) -> Result<u64, CallError> {
    Err(CallError::NotSupported)
}

pub fn control_page(_: &Cpu, _: &Vm, _: Access) -> Option<u64> {
    None
}
