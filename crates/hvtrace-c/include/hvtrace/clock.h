/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Clocks. hvtrace_now() reads the processor's counter, and hvtrace_native_clock() describes it to a
 * pool. Counters are read without a barrier, so a reading may be off by the depth of the pipeline.
 */
#ifndef HVTRACE_CLOCK_H
#define HVTRACE_CLOCK_H

#include "base.h"

/* A source of timestamps that is the same on every CPU. The pool's sinks must read the same one. */
struct hvtrace_clock {
    /* It must never wrap: pass a counter of fewer than 64 bits through hvtrace_widen. */
    uint64_t (*now)(void);
    /* At most 16 bytes. Pools of one machine with the same well-known name share a timeline. */
    const char *name;
    /* Ticks a second, or 0 if unknown. */
    uint64_t hz;
};

/* Field by field, because for an initialiser some compilers call memcpy. */
HVTRACE_INLINE_ struct hvtrace_clock hvtrace_clock_of_(uint64_t (*now)(void), const char *name, uint64_t hz)
{
    struct hvtrace_clock clock;
    clock.now = now;
    clock.name = name;
    clock.hz = hz;
    return clock;
}

/* How often a counter has wrapped. It starts as zero, and all who read the counter share one. */
struct hvtrace_wraps {
    volatile uint32_t half_periods_;
};

/*
 * Reads a counter of `bits` bits (2 to 63) that counts up and wraps, and returns a time that goes on
 * for 2^31 of its periods. Invert a counter that counts down. Any CPU or interrupt may call it, and
 * one must at least once in every half of a period: from a timer tick, or the counter's own interrupt.
 */
HVTRACE_INLINE_ uint64_t hvtrace_widen(struct hvtrace_wraps *wraps, uint64_t (*read)(void),
                                       unsigned bits)
{
    const uint64_t half_period = (uint64_t)1 << (bits - 1U);
    uint32_t half_periods = wraps->half_periods_;
    uint64_t count;

    /* Partner: the store below. The counter must be read later than the caller of that read it. */
    HVTRACE_ACQUIRE_FENCE_();
    count = read();
    /* The counter's top bit and the lowest bit of `half_periods` are the same bit of the time. */
    if (((count & half_period) != 0U) != ((half_periods & 1U) != 0U)) {
        half_periods++;
        /* Callers that race here all store the same number. */
        HVTRACE_STORE_RELEASE_(&wraps->half_periods_, half_periods);
    }
    return (half_periods * half_period) | (count & (half_period - 1U));
}

/* The state of hvtrace_now() where the processor's counter has 32 bits. */
HVTRACE_API_ struct hvtrace_wraps hvtrace_native_wraps_;

#if !defined(__GNUC__)

/* There is no standard way to read a counter: write a function of your own. */

#elif defined(__x86_64__) || defined(__i386__)

HVTRACE_FUNCTION_ uint64_t hvtrace_now(void)
{
    uint32_t low, high;
    __asm__ __volatile__("rdtsc" : "=a"(low), "=d"(high));
    return ((uint64_t)high << 32) | low;
}

/* The TSC does not know its rate: set `hz` if you do. A process measures it. */
HVTRACE_FUNCTION_ struct hvtrace_clock hvtrace_native_clock(void)
{
    return hvtrace_clock_of_(hvtrace_now, "tsc", 0);
}

#elif defined(__riscv)

/* In machine mode many cores trap this. There, read the platform's `mtime` yourself. */
HVTRACE_FUNCTION_ uint64_t hvtrace_now(void)
{
#if __riscv_xlen == 32
    uint32_t high, low, high_after;
    do {
        __asm__ __volatile__("rdtimeh %0" : "=r"(high));
        __asm__ __volatile__("rdtime %0" : "=r"(low));
        __asm__ __volatile__("rdtimeh %0" : "=r"(high_after));
    } while (high != high_after);
    return ((uint64_t)high << 32) | low;
#else
    uint64_t ticks;
    __asm__ __volatile__("rdtime %0" : "=r"(ticks));
    return ticks;
#endif
}

/* Set `hz` to the device tree's timebase-frequency. */
HVTRACE_FUNCTION_ struct hvtrace_clock hvtrace_native_clock(void)
{
    return hvtrace_clock_of_(hvtrace_now, "riscv-time", 0);
}

#elif defined(__aarch64__) ||       \
    (defined(__ARM_ARCH_PROFILE) && \
     (__ARM_ARCH_PROFILE == 'A' || (__ARM_ARCH_PROFILE == 'R' && __ARM_ARCH >= 8)))

/* The generic timer: Cortex-A (but not the A5, A8 or A9), Cortex-R52 and Cortex-R82. */
#ifdef __aarch64__
#define HVTRACE_READ_CNTVCT_ "mrs %0, cntvct_el0"
#define HVTRACE_READ_CNTPCT_ "mrs %0, cntpct_el0"
#define HVTRACE_READ_CNTFRQ_ "mrs %0, cntfrq_el0"
#else
#define HVTRACE_READ_CNTVCT_ "mrrc p15, 1, %Q0, %R0, c14"
#define HVTRACE_READ_CNTPCT_ "mrrc p15, 0, %Q0, %R0, c14"
#define HVTRACE_READ_CNTFRQ_ "mrc p15, 0, %0, c14, c0, 0"
#endif

HVTRACE_FUNCTION_ uint64_t hvtrace_counter_hz_(void)
{
    unsigned long hz;
    __asm__(HVTRACE_READ_CNTFRQ_ : "=r"(hz));
    return hz;
}

HVTRACE_FUNCTION_ uint64_t hvtrace_now(void)
{
    uint64_t ticks;
    __asm__ __volatile__(HVTRACE_READ_CNTVCT_ : "=r"(ticks));
    return ticks;
}

HVTRACE_FUNCTION_ struct hvtrace_clock hvtrace_native_clock(void)
{
    return hvtrace_clock_of_(hvtrace_now, "cntvct", hvtrace_counter_hz_());
}

/* For a hypervisor that gives its guests an offset. */
HVTRACE_FUNCTION_ uint64_t hvtrace_physical_now(void)
{
    uint64_t ticks;
    __asm__ __volatile__(HVTRACE_READ_CNTPCT_ : "=r"(ticks));
    return ticks;
}

HVTRACE_FUNCTION_ struct hvtrace_clock hvtrace_physical_clock(void)
{
    return hvtrace_clock_of_(hvtrace_physical_now, "cntpct", hvtrace_counter_hz_());
}

#elif defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_ISA_THUMB >= 2

/*
 * The cycle counter of a Cortex-M3, M4, M7 or M33, or of a Cortex-R4 to R8. It belongs to one core,
 * and may stop while that core sleeps: a system that sleeps should widen a timer instead.
 */
#if __ARM_ARCH_PROFILE == 'M'

#define HVTRACE_DEMCR_ (*(volatile uint32_t *)0xe000edfcU)
#define HVTRACE_DWT_CTRL_ (*(volatile uint32_t *)0xe0001000U)
#define HVTRACE_DWT_CYCCNT_ (*(volatile uint32_t *)0xe0001004U)
#define HVTRACE_DWT_LAR_ (*(volatile uint32_t *)0xe0001fb0U)

HVTRACE_FUNCTION_ uint64_t hvtrace_cycles_(void)
{
    return HVTRACE_DWT_CYCCNT_;
}

HVTRACE_FUNCTION_ void hvtrace_start_cycles_(void)
{
    HVTRACE_DEMCR_ |= 1U << 24;     /* TRCENA powers the DWT. */
    HVTRACE_DWT_LAR_ = 0xc5acce55U; /* The Cortex-M7 locks it. */
    HVTRACE_DWT_CTRL_ |= 1U;        /* CYCCNTENA */
}

#else

HVTRACE_FUNCTION_ uint64_t hvtrace_cycles_(void)
{
    uint32_t cycles;
    __asm__ __volatile__("mrc p15, 0, %0, c9, c13, 0" : "=r"(cycles)); /* PMCCNTR */
    return cycles;
}

HVTRACE_FUNCTION_ void hvtrace_start_cycles_(void)
{
    const uint32_t enable = 1U, divide_by_64 = 1U << 3, cycle_counter = 1U << 31;
    uint32_t pmcr;
    __asm__ __volatile__("mrc p15, 0, %0, c9, c12, 0" : "=r"(pmcr));
    __asm__ __volatile__("mcr p15, 0, %0, c9, c12, 0" : : "r"((pmcr | enable) & ~divide_by_64));
    __asm__ __volatile__("mcr p15, 0, %0, c9, c12, 1" : : "r"(cycle_counter)); /* PMCNTENSET */
}

#endif

/* Call it at least once in 2^31 cycles, which is 12 s at 168 MHz. Any event or drain does. */
HVTRACE_FUNCTION_ uint64_t hvtrace_now(void)
{
#if HVTRACE_ENABLED
    return hvtrace_widen(&hvtrace_native_wraps_, hvtrace_cycles_, 32U);
#else
    return 0U;
#endif
}

/* Starts the counter. Set `hz` to the core's frequency. */
HVTRACE_FUNCTION_ struct hvtrace_clock hvtrace_native_clock(void)
{
#if HVTRACE_ENABLED
    hvtrace_start_cycles_();
#endif
    return hvtrace_clock_of_(hvtrace_now, "cycles", 0);
}

#endif
#endif
