/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * A process as a producer: a named pool in shared memory, with a ring for each thread.
 * These functions are only in the hosted library, for Linux.
 */
#ifndef HVTRACE_PROCESS_H
#define HVTRACE_PROCESS_H

#include "events.h"
#include "pool.h"

/*
 * Any thread or signal handler may log to a provider. Events are off before hvtrace_start, after
 * hvtrace_stop, and in a forked child, which may start it again to get a pool of its own.
 */
struct hvtrace_provider {
    const struct hvtrace_switches *switches_;
    void *running_;
};

#if HVTRACE_ENABLED
HVTRACE_API_ const struct hvtrace_switches hvtrace_all_off_;
#define HVTRACE_ALL_OFF_ &hvtrace_all_off_
#else
#define HVTRACE_ALL_OFF_ NULL
#endif

/* Declares the variable `name` and a sink of that name, usually in a header. */
#define HVTRACE_PROVIDER(name) HVTRACE_PROVIDER_WITH_CLOCK(name, hvtrace_now())

/* The same, where the expression `now` reads the clock that hvtrace_start is given. */
#define HVTRACE_PROVIDER_WITH_CLOCK(name, now)                             \
    HVTRACE_API_ struct hvtrace_provider name;                             \
    /* Needs no partner: any contents of the switches are valid. */        \
    HVTRACE_SINK(name, __atomic_load_n(&name.switches_, __ATOMIC_RELAXED), \
                 hvtrace_thread_writer_(&name), now)

/* Defines the variable, in one source file. */
#define HVTRACE_DEFINE_PROVIDER(name) struct hvtrace_provider name = { HVTRACE_ALL_OFF_, NULL };

/* Makes the pool's file and starts logging. Returns 0, or -1 on error. At most 63 in a process. */
HVTRACE_API_ int hvtrace_start(struct hvtrace_provider *provider, const struct hvtrace_config *config,
                               struct hvtrace_error *error);

/* Ends logging, which other threads may still be doing, and removes the file unless it is kept. */
HVTRACE_API_ void hvtrace_stop(struct hvtrace_provider *provider);

/* The pool's file, or NULL if the provider is not running. The text is never freed. */
HVTRACE_API_ const char *hvtrace_path(const struct hvtrace_provider *provider);

/* As hvtrace_pool_set_mask and hvtrace_pool_switch. They return 0, or -1 on error. */
HVTRACE_API_ int hvtrace_set_mask(struct hvtrace_provider *provider, uint64_t mask,
                                  struct hvtrace_error *error);
HVTRACE_API_ int hvtrace_switch(struct hvtrace_provider *provider, uint32_t id, bool on,
                                struct hvtrace_error *error);

HVTRACE_API_ struct hvtrace_writer *hvtrace_thread_writer_(const struct hvtrace_provider *provider);

#if !HVTRACE_ENABLED
#define hvtrace_start(...) HVTRACE_SKIP_(hvtrace_start(__VA_ARGS__), 0)
#define hvtrace_stop(...) HVTRACE_SKIP_(hvtrace_stop(__VA_ARGS__), (void)0)
#define hvtrace_path(...) HVTRACE_SKIP_(hvtrace_path(__VA_ARGS__), (const char *)NULL)
#define hvtrace_set_mask(...) HVTRACE_SKIP_(hvtrace_set_mask(__VA_ARGS__), 0)
#define hvtrace_switch(...) HVTRACE_SKIP_(hvtrace_switch(__VA_ARGS__), 0)
#define hvtrace_thread_writer_(provider) NULL
#endif

#endif
