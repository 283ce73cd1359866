//! Runs with one broken frame pointer after another. Each case's number is in CONTEXTIDR_EL1, which
//! the profiler logs as `pid`. It needs 2M of memory, `log_access`, and the clock as its uncore PMU
//! with the empty page after it.

#![no_std]
#![no_main]

use core::arch::asm;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use guests::msr;
use hypervisor_abi::layout::{RAM, UART, guest};

guests::main!(main);

const CLOCK: u64 = 0x0901_0000;
const RAM_END: u64 = RAM + (2 << 20);
/// A gigabyte whose translation table would be read from a device that does not answer.
const BEHIND_DEVICE: u64 = 2 << 30;
/// A second view of RAM, which only our own translation knows.
const ALIAS: u64 = 3 << 30;
const ASID: u64 = 7;

#[repr(align(4096))]
struct Table([u64; 512]);

static TABLE: Table = {
    const DEVICE: u64 = 0x401;
    const MEMORY: u64 = 0x705;
    let mut table = [0; 512];
    (table[0], table[1]) = (DEVICE, RAM | MEMORY);
    (table[2], table[3]) = ((CLOCK + 0x1000) | 0b11, RAM | MEMORY);
    Table(table)
};

/// Two records that point at each other.
static CYCLE: [AtomicU64; 4] = [const { AtomicU64::new(0) }; _];

fn main(_: guests::Start) {
    msr!(mair_el1, 0xff04);
    // 39-bit addresses through TTBR0_EL1 alone.
    msr!(tcr_el1, 2 << 32 | 0x8080_3519);
    msr!(ttbr0_el1, ASID << 48 | TABLE.0.as_ptr() as u64);
    msr!(sctlr_el1, 0x30d0_1805);

    let cycle = CYCLE.as_ptr() as u64 - RAM + ALIAS;
    for (word, value) in CYCLE.iter().zip([cycle + 16, 0x1111, cycle, 0x2222]) {
        word.store(value, SeqCst);
    }
    let (misaligned, unmapped, clock_ids) = (cycle + 4, 4 << 30, CLOCK + 0xfe0);
    let not_ram = [UART, clock_ids, guest::POOLS, RAM_END - 8, RAM_END, BEHIND_DEVICE, !7];
    for (case, pointer) in (1..).zip([cycle, misaligned, unmapped].into_iter().chain(not_ram)) {
        spin(case, pointer);
    }
    guests::println!("done");
}

fn spin(case: u64, frame_pointer: u64) {
    // SAFETY: puts the frame pointer back, and touches no memory.
    unsafe {
        asm!(
            "mov {saved}, x29", "mov x29, {pointer}", "msr contextidr_el1, {case}",
            "2: subs {count}, {count}, #1", "b.ne 2b",
            "msr contextidr_el1, xzr", "mov x29, {saved}",
            saved = out(reg) _, pointer = in(reg) frame_pointer, case = in(reg) case,
            count = inout(reg) 200_000u64 => _,
        );
    }
}
