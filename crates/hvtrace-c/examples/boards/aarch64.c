/* QEMU's `virt` machine, at EL2. The guard is a hole in the page tables. */
#include "board.h"

#define UART ((volatile uint32_t *)0x9000000)
#define IMAGE 0x40200000U

/* Bits of a descriptor. Attribute 0 is device memory, and attribute 1 normal memory. */
enum { BLOCK = 1, TABLE = 3, PAGE = 3, NORMAL = 1 << 2, ACCESSED = 1 << 10 };

__asm__(".section .start, \"ax\"\n"
        ".global reset\n"
        "reset: ldr x0, =stack_top\n mov sp, x0\n adr x0, vectors\n msr vbar_el2, x0\n b start\n"
        ".balign 2048\n"
        "vectors: .rept 16\n ldr x0, =stack_top\n mov sp, x0\n b fault\n .balign 128\n .endr\n"
        ".text");

void start(void);

void start(void)
{
    static uint64_t tables[3][512] __attribute__((aligned(4096)));
    /* 32-bit addresses in pages of 4 KiB, with the bits that must be one. */
    const uint64_t translation = 0x80800000U | 32U;
    uint64_t control;

    tables[0][0] = BLOCK | ACCESSED;
    tables[0][IMAGE >> 30] = (uintptr_t)tables[1] | TABLE;
    tables[1][(IMAGE >> 21) % 512] = (uintptr_t)tables[2] | TABLE;
    for (uintptr_t page = 0; page < 512; page++) {
        const uintptr_t address = IMAGE + page * 4096;
        if (address != (uintptr_t)stack_guard)
            tables[2][page] = address | PAGE | NORMAL | ACCESSED;
    }
    __asm__ volatile("msr mair_el2, %0" : : "r"(0xff00UL));
    __asm__ volatile("msr tcr_el2, %0" : : "r"(translation));
    __asm__ volatile("dsb sy\n msr ttbr0_el2, %0\n isb" : : "r"(tables[0]) : "memory");
    __asm__ volatile("mrs %0, sctlr_el2" : "=r"(control));
    __asm__ volatile("msr sctlr_el2, %0\n isb" : : "r"(control | 1) : "memory");
    run();
}

void board_clock(struct hvtrace_clock *clock)
{
    *clock = hvtrace_physical_clock();
}

bool board_send(uint8_t byte)
{
    const bool is_full = (UART[6] & 0x20) != 0;
    if (!is_full)
        UART[0] = byte;
    return !is_full;
}

void board_power_off(void)
{
    /* PSCI SYSTEM_OFF */
    __asm__ volatile("mov x0, %0\n smc #0" : : "r"(0x84000008UL) : "x0");
}
