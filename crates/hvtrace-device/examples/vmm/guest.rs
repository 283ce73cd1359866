//! The guest: real-mode code that asks the mailbox for a line, and prints it.

use crate::{mailbox, serial};

/// Where the code is loaded and started.
pub const CODE: u64 = 0x1000;
/// Where the line is put.
const BUFFER: u16 = 0x4000;
/// The vector of the interrupt controller's first line.
const VECTORS: u32 = 0x20;

// bp: lines left to print. es: the mailbox.
std::arch::global_asm!(
    ".pushsection .rodata",
    ".code16",
    ".globl vmm_guest_start, vmm_guest_end",
    "vmm_guest_start:",
    "    mov $0x3000, %sp",
    "    movw ${code} + 5f - vmm_guest_start, 4 * ({vectors} + {line})",
    // The interrupt controller: its vectors, and only the serial port's line.
    "    mov $0x11, %al;         out %al, $0x20",
    "    mov ${vectors}, %al;    out %al, $0x21",
    "    mov $0x04, %al;         out %al, $0x21",
    "    mov $0x01, %al;         out %al, $0x21",
    "    mov $0xff - (1 << {line}), %al; out %al, $0x21",
    // An interrupt whenever the transmitter is empty.
    "    mov ${port} + 1, %dx;   mov $2, %al; out %al, %dx",
    "    mov ${mailbox} >> 4, %ax; mov %ax, %es",
    "    sti",
    "2:  movl ${buffer}, %es:{address}",
    "    movl $1, %es:{fetch}",
    "    mov %es:{length}, %ecx",
    "    mov ${buffer}, %si",
    "3:  mov ${port} + 5, %dx;   in %dx, %al; test $0x20, %al; jz 3b",
    "    mov ${port}, %dx;       lodsb; out %al, %dx",
    "    loop 3b",
    "    dec %bp; jnz 2b",
    // A string of reads from a port that no device has, as a driver's probe makes.
    "    push %ds; pop %es; mov ${buffer}, %di; mov $4, %cx; mov $0x1f0, %dx; rep insw",
    "    mov ${mailbox} >> 4, %ax; mov %ax, %es",
    "4:  movl $1, %es:{power_off}; jmp 4b",
    // The serial port's interrupt.
    "5:  push %ax; push %dx",
    "    mov ${port} + 2, %dx;   in %dx, %al",
    "    mov $0x20, %al;         out %al, $0x20",
    "    pop %dx; pop %ax; iret",
    "vmm_guest_end:",
    ".code64",
    ".popsection",
    code = const CODE,
    vectors = const VECTORS,
    buffer = const BUFFER,
    port = const serial::PORT,
    line = const serial::LINE,
    mailbox = const mailbox::BASE,
    address = const mailbox::ADDRESS,
    fetch = const mailbox::FETCH,
    length = const mailbox::LENGTH,
    power_off = const mailbox::POWER_OFF,
    options(att_syntax),
);

unsafe extern "C" {
    static vmm_guest_start: u8;
    static vmm_guest_end: u8;
}

pub fn code() -> &'static [u8] {
    let (start, end) = (&raw const vmm_guest_start, &raw const vmm_guest_end);
    // SAFETY: both labels are in the block above, which is read-only.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
}
