//! The first instructions of each CPU: turn on the MMU, take a stack, call Rust.

use hypervisor_abi::{layout, pct::MAX_CPUS};

const STACK_BYTES: usize = 128 << 10;

/// Attribute 0 is Device-nGnRE; attribute 1 is write-back memory.
const MAIR: u64 = 0xff04;
/// 39-bit addresses, 4 KiB pages, cacheable inner-shareable walks, 40-bit physical addresses.
const TCR: u64 = 0x8082_3519;
/// The RES1 bits, with the MMU, both caches and the stack alignment check on.
const SCTLR: u64 = 0x30c5_183d;

#[repr(C, align(4096))]
struct Table([u64; 512]);

/// An identity map in gigabyte blocks: devices, then RAM.
static TABLE: Table = {
    const DEVICE: u64 = 1 << 54 | 0x441;
    const MEMORY: u64 = 0x745;
    let mut table = [0; 512];
    table[0] = DEVICE;
    let mut address = layout::RAM;
    while address < layout::physical::END {
        table[address as usize >> 30] = address | MEMORY;
        address += 1 << 30;
    }
    Table(table)
};

core::arch::global_asm!(
    ".section .stacks, \"aw\", %nobits",
    "stacks: .skip {stack_bytes} * {cpus}",

    ".section .text.start, \"ax\"",
    ".global _start, start_secondary",
    "_start:",
    // The boot log's first checkpoint waits in x19 until there is memory to put it in.
    "   mrs x19, cntpct_el0",
    "   mov x0, #0",
    "   bl 3f",
    "   ldr x1, =__bss_start",
    "   ldr x2, =__bss_end",
    "2: stp xzr, xzr, [x1], #16",
    "   cmp x1, x2",
    "   b.lo 2b",
    "   mov x0, x19",
    "   b {primary}",

    // PSCI passes the CPU's number in x0.
    "start_secondary:",
    "   mrs x19, cntpct_el0",
    "   bl 3f",
    "   mov x1, x19",
    "   b {secondary}",

    // Stacks grow down, so CPU n starts at the end of slot n.
    "3: ldr x1, =stacks + {stack_bytes}",
    "   mov x2, #{stack_bytes}",
    "   madd x1, x0, x2, x1",
    "   mov sp, x1",
    // Below EL2 the rest would fault. Go on without it, to say what is wrong.
    "   mrs x1, CurrentEL",
    "   tbz x1, #3, 4f",
    "   ldr x1, =vectors",
    "   msr vbar_el2, x1",
    "   ldr x1, ={mair}",
    "   msr mair_el2, x1",
    "   ldr x1, ={tcr}",
    "   msr tcr_el2, x1",
    "   ldr x1, ={table}",
    "   msr ttbr0_el2, x1",
    "   tlbi alle2",
    "   dsb nsh",
    "   isb",
    "   ldr x1, ={sctlr}",
    "   msr sctlr_el2, x1",
    "   isb",
    "4: ret",
    stack_bytes = const STACK_BYTES,
    cpus = const MAX_CPUS,
    mair = const MAIR,
    tcr = const TCR,
    sctlr = const SCTLR,
    table = sym TABLE,
    primary = sym crate::boot_primary,
    secondary = sym crate::boot_secondary,
);

pub fn secondary_entry() -> u64 {
    unsafe extern "C" {
        fn start_secondary();
    }
    start_secondary as *const () as u64
}
