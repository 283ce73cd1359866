/* QEMU's `virt` machine, in machine mode. The guard is a locked region of the PMP. */
#include "board.h"

#define UART ((volatile uint8_t *)0x10000000)
#define FINISHER (*(volatile uint32_t *)0x100000)

__asm__(".section .start, \"ax\"\n"
        ".global reset\n"
        "reset: lla sp, stack_top\n lla t0, trap\n csrw mtvec, t0\n tail start\n"
        ".balign 4\n"
        "trap: lla sp, stack_top\n tail fault\n"
        ".text");

void start(void);

void start(void)
{
    /* A naturally aligned region of 4 KiB, with no rights, that binds machine mode too. */
    const uintptr_t region = ((uintptr_t)stack_guard >> 2) | 0x1ff;
    const uintptr_t locked_and_aligned = 0x98;

    __asm__ volatile("csrw pmpaddr0, %0\n csrw pmpcfg0, %1\n sfence.vma"
                     :
                     : "r"(region), "r"(locked_and_aligned)
                     : "memory");
    run();
}

void board_clock(struct hvtrace_clock *clock)
{
    *clock = hvtrace_native_clock();
    clock->hz = 10000000;
}

bool board_send(uint8_t byte)
{
    const bool has_room = (UART[5] & 0x20) != 0;
    if (has_room)
        UART[0] = byte;
    return has_room;
}

void board_power_off(void)
{
    FINISHER = 0x5555;
}
