//! The SBSA subset of a PL011. It transmits at once, so only receiving needs an interrupt.

use super::{Access, log, vgic};
use crate::console::{self, pl011::*};
use crate::cpu::Cpu;
use crate::vm::Vm;
use arrayvec::ArrayVec;
use hypervisor_abi::layout::UART_IRQ;

#[derive(Default)]
pub struct Uart {
    /// Output waits here for its newline, so that the lines of different VMs do not mix.
    line: ArrayVec<u8, 256>,
    input: ArrayVec<u8, 256>,
    interrupt_mask: u32,
}

impl Uart {
    pub fn access(&mut self, cpu: &mut Cpu, vm: &Vm, access: Access) -> u64 {
        let value = match (access.address, access.write) {
            (DATA, Some(byte)) => {
                self.transmit(vm, byte as u8);
                0
            }
            (DATA, None) => self.input.pop_at(0).unwrap_or(0).into(),
            (FLAGS, None) if self.input.is_empty() => TRANSMIT_EMPTY | RECEIVE_EMPTY,
            (FLAGS, None) => TRANSMIT_EMPTY,
            (INTERRUPT_MASK, Some(mask)) => {
                self.interrupt_mask = mask as u32;
                self.interrupt_if_due(cpu, vm);
                0
            }
            (INTERRUPT_MASK, None) => self.interrupt_mask,
            (RAW_STATUS, None) => self.status(),
            (MASKED_STATUS, None) => self.status() & self.interrupt_mask,
            _ => 0,
        };
        value.into()
    }

    /// Takes a byte from the keyboard. As in hardware, one that finds the queue full is lost.
    pub fn receive(&mut self, cpu: &mut Cpu, vm: &Vm, byte: u8) {
        _ = self.input.try_push(byte);
        self.interrupt_if_due(cpu, vm);
    }

    pub fn flush(&mut self, vm: &Vm) {
        console::write(vm.config.name(), &self.line);
        self.line.clear();
    }

    fn transmit(&mut self, vm: &Vm, byte: u8) {
        self.line.push(byte);
        if byte == b'\n' || self.line.is_full() || vm.config.console != 0 {
            self.flush(vm);
        }
    }

    fn status(&self) -> u32 {
        if self.input.is_empty() { 0 } else { RECEIVE_INTERRUPT }
    }

    fn interrupt_if_due(&self, cpu: &mut Cpu, vm: &Vm) {
        if self.status() & self.interrupt_mask != 0 {
            log::interrupt(cpu, vm, log::Device::Uart, UART_IRQ);
            vgic::inject(cpu, vm, vm.distributor.target(UART_IRQ), UART_IRQ);
        }
    }
}
