//! The physical UART. Each line is labelled with who wrote it.

use core::fmt::{self, Write};
use hypervisor_abi::layout::UART;
use spin::mutex::SpinMutex;

/// PL011 registers and bits.
pub mod pl011 {
    pub const DATA: u64 = 0x00;
    pub const FLAGS: u64 = 0x18;
    pub const INTERRUPT_MASK: u64 = 0x38;
    pub const RAW_STATUS: u64 = 0x3c;
    pub const MASKED_STATUS: u64 = 0x40;
    pub const RECEIVE_EMPTY: u32 = 1 << 4;
    pub const TRANSMIT_FULL: u32 = 1 << 5;
    pub const TRANSMIT_EMPTY: u32 = 1 << 7;
    pub const RECEIVE_INTERRUPT: u32 = 1 << 4;
}

macro_rules! println {
    ($($argument:tt)*) => {
        $crate::console::print_line(format_args!($($argument)*))
    };
}

const KERNEL: &str = "hypervisor";

/// Whose line is unfinished.
static OPEN_LINE: SpinMutex<Option<&'static str>> = SpinMutex::new(None);

struct Line<'a> {
    writer: &'static str,
    open: &'a mut Option<&'static str>,
}

impl Line<'_> {
    fn put(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if *self.open != Some(self.writer) {
                let end_of_other = if self.open.is_some() { "\n" } else { "" };
                [end_of_other, "[", self.writer, "] "]
                    .into_iter()
                    .flat_map(str::bytes)
                    .for_each(transmit);
            }
            transmit(byte);
            *self.open = (byte != b'\n').then_some(self.writer);
        }
    }
}

impl Write for Line<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes());
        Ok(())
    }
}

pub fn write(writer: &'static str, bytes: &[u8]) {
    Line { writer, open: &mut OPEN_LINE.lock() }.put(bytes);
}

pub fn print_line(text: fmt::Arguments) {
    _ = writeln!(Line { writer: KERNEL, open: &mut OPEN_LINE.lock() }, "{text}");
}

/// Prints without the lock, which the failing code may hold.
pub fn last_words(text: fmt::Arguments) {
    _ = writeln!(Line { writer: KERNEL, open: &mut Some("") }, "{text}");
}

pub fn enable_input() {
    set(pl011::INTERRUPT_MASK, pl011::RECEIVE_INTERRUPT);
}

pub fn receive() -> Option<u8> {
    (get(pl011::FLAGS) & pl011::RECEIVE_EMPTY == 0).then(|| get(pl011::DATA) as u8)
}

fn transmit(byte: u8) {
    while get(pl011::FLAGS) & pl011::TRANSMIT_FULL != 0 {}
    set(pl011::DATA, byte.into());
}

fn get(register: u64) -> u32 {
    // SAFETY: a register of the UART, which is mapped.
    unsafe { ((UART + register) as *const u32).read_volatile() }
}

fn set(register: u64, value: u32) {
    // SAFETY: as in `get`.
    unsafe { ((UART + register) as *mut u32).write_volatile(value) }
}
