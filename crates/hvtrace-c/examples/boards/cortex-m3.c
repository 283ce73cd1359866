/* Arm's MPS2 board with a Cortex-M3. The guard is a region of the MPU; the clock is SysTick. */
#include "board.h"

#define UART ((volatile uint32_t *)0x40004000)
#define SYSTICK ((volatile uint32_t *)0xe000e010)
#define AIRCR (*(volatile uint32_t *)0xe000ed0c)
#define MPU ((volatile uint32_t *)0xe000ed90)

enum { UART_DATA, UART_STATE, UART_CONTROL, UART_DIVIDER = 4 };
enum { SYSTICK_CONTROL, SYSTICK_RELOAD, SYSTICK_VALUE };
enum { MPU_CONTROL = 1, MPU_REGION, MPU_BASE, MPU_ATTRIBUTES };

/* The first stack pointer, and the vectors of reset, NMI and hard fault. */
__asm__(".section .start, \"ax\"\n"
        ".word stack_top, reset, trap, trap\n"
        ".thumb_func\n"
        "trap: ldr r0, =stack_top\n mov sp, r0\n b fault\n .ltorg\n"
        ".text");

void reset(void);

void reset(void)
{
    MPU[MPU_REGION] = 0;
    MPU[MPU_BASE] = (uintptr_t)stack_guard;
    MPU[MPU_ATTRIBUTES] = (11 << 1) | 1; /* 2^12 bytes, with no rights */
    MPU[MPU_CONTROL] = 5;                /* on, with the default map elsewhere */
    __asm__ volatile("dsb\n isb" ::: "memory");

    UART[UART_DIVIDER] = 16;
    UART[UART_CONTROL] = 1;
    SYSTICK[SYSTICK_RELOAD] = 0xffffff;
    SYSTICK[SYSTICK_VALUE] = 0;
    SYSTICK[SYSTICK_CONTROL] = 5; /* on, at the core's rate */
    run();
}

/* SysTick has 24 bits and counts down, so at 25 MHz it wraps every 0.67 s. */
static uint64_t read_systick(void)
{
    return 0U - SYSTICK[SYSTICK_VALUE];
}

static uint64_t now(void)
{
    static struct hvtrace_wraps wraps;
    return hvtrace_widen(&wraps, read_systick, 24);
}

void board_clock(struct hvtrace_clock *clock)
{
    clock->now = now;
    clock->name = "systick";
    clock->hz = 25000000;
}

bool board_send(uint8_t byte)
{
    const bool is_full = (UART[UART_STATE] & 1) != 0;
    if (!is_full)
        UART[UART_DATA] = byte;
    return !is_full;
}

/* A reset, which ends QEMU under -no-reboot. */
void board_power_off(void)
{
    AIRCR = 0x05fa0004;
}
