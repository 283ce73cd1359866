/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Event tracing for hypervisors, kernels and processes, in C99 or C++11.
 *
 *     HVTRACE_EVENTS(hv, 1,
 *         HVTRACE_GROUP(trap, 0)
 *         HVTRACE_EVENT(trap, exit, (u8, ec), (hex64, pc))
 *             HVTRACE_MEANS(guest_exit(reason = ec, pc = pc))
 *     )
 *
 *     static struct hvtrace_switches switches;
 *     static struct hvtrace_writer writers[CPUS];
 *     HVTRACE_SINK(kernel, &switches, &writers[this_cpu()], hvtrace_now())
 *
 *     void start(void *memory, size_t bytes) {
 *         static struct hvtrace_pool pool;
 *         struct hvtrace_config config = {
 *             .name = "myhyp", .schema = { hv_schema() }, .clock = hvtrace_native_clock(), .rings = CPUS,
 *         };
 *         if (hvtrace_pool_create(&pool, &config, &switches, memory, bytes, NULL) == 0)
 *             for (unsigned cpu = 0; cpu < CPUS; cpu++)
 *                 hvtrace_pool_writer(&pool, &writers[cpu], cpu, 0);
 *     }
 *
 *     HVTRACE(kernel, exit, esr >> 26, elr);
 *
 * Define HVTRACE_OFF to compile all of it out. Names that end in `_` are private.
 */
#ifndef HVTRACE_H
#define HVTRACE_H

#include "hvtrace/events.h"
#include "hvtrace/pool.h"
#include "hvtrace/process.h"
#include "hvtrace/stream.h"

#endif
