/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Clocks. hvtrace_now() reads the processor's counter, and hvtrace_native_clock() describes it to a pool.
 * Counters are read without a barrier, so a reading may be off by the depth of the pipeline.
 */
#ifndef HVTRACE_CLOCK_H
#define HVTRACE_CLOCK_H

#include "base.h"

/* A source of timestamps that is the same on every CPU. The pool's sinks must read the same one. */
struct hvtrace_clock {
    uint64_t (*now)(void);
    /* At most 16 bytes. Pools of one machine with the same well-known name share a timeline. */
    const char *name;
    /* Ticks a second, or 0 if unknown. */
    uint64_t hz;
};

#if defined(__x86_64__) || defined(__i386__)

HVTRACE_FUNCTION_ uint64_t hvtrace_now(void)
{
    uint32_t low, high;
    __asm__ __volatile__("rdtsc" : "=a"(low), "=d"(high));
    return (uint64_t)high << 32 | low;
}

/* The TSC does not know its rate: set `hz` if you do. A process measures it. */
HVTRACE_FUNCTION_ struct hvtrace_clock hvtrace_native_clock(void)
{
    struct hvtrace_clock tsc = { hvtrace_now, "tsc", 0 };
    return tsc;
}

#elif defined(__aarch64__)

#define HVTRACE_ARM_COUNTER_(read, describe, name)                  \
    HVTRACE_FUNCTION_ uint64_t read(void)                           \
    {                                                               \
        uint64_t ticks;                                             \
        __asm__ __volatile__("mrs %0, " name "_el0" : "=r"(ticks)); \
        return ticks;                                               \
    }                                                               \
    HVTRACE_FUNCTION_ struct hvtrace_clock describe(void)           \
    {                                                               \
        struct hvtrace_clock counter = { read, name, 0 };           \
        __asm__("mrs %0, cntfrq_el0" : "=r"(counter.hz));           \
        return counter;                                             \
    }

HVTRACE_ARM_COUNTER_(hvtrace_now, hvtrace_native_clock, "cntvct")
/* For a hypervisor that gives its guests an offset. */
HVTRACE_ARM_COUNTER_(hvtrace_physical_now, hvtrace_physical_clock, "cntpct")

#elif defined(__riscv) && __riscv_xlen == 64

HVTRACE_FUNCTION_ uint64_t hvtrace_now(void)
{
    uint64_t ticks;
    __asm__ __volatile__("rdtime %0" : "=r"(ticks));
    return ticks;
}

/* Set `hz` to the device tree's timebase-frequency. */
HVTRACE_FUNCTION_ struct hvtrace_clock hvtrace_native_clock(void)
{
    struct hvtrace_clock counter = { hvtrace_now, "riscv-time", 0 };
    return counter;
}

#endif
#endif
