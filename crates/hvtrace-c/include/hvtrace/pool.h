/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * A pool in memory that you provide: for kernels, hypervisors and firmware.
 * No call blocks or allocates. Calls on one pool must not overlap, except hvtrace_pool_count_lost;
 * logging and streaming may go on during any of them. None needs over 512 bytes of stack, besides
 * what your clock and `describe` need. On a pool that is still zero they do nothing.
 */
#ifndef HVTRACE_POOL_H
#define HVTRACE_POOL_H

#include "clock.h"
#include "ring.h"

/* What a writer does when its ring is full. */
enum hvtrace_policy {
    /* Reuse the oldest chunk: a flight recorder, with any number of readers. */
    HVTRACE_OVERWRITE = 0,
    /* Drop and count new events until the one reader makes room. */
    HVTRACE_DISCARD = 1,
    /* Wait for the reader, up to a limit. Processes only. */
    HVTRACE_WAIT = 2
};

/* Zero gives each field its default. Nothing that it points to is kept, but for its functions. */
struct hvtrace_config {
    /* The provider's name; required. */
    const char *name;
    /* BLOCK_schema() of each block of events, or text that declares no events: "declare vm(...)". */
    const char *schema[8];
    /* Required; a process has the processor's counter by default. */
    struct hvtrace_clock clock;
    /* The groups that are off at first. */
    uint64_t groups_off;
    /* One for each writer. Default 1; for a process 128. */
    uint32_t rings;
    /* In each ring. By default as many as fit the memory; for a process 32. */
    uint32_t chunks;
    /* A multiple of 64 from 128 to 131072. Default 4096; for a process 65536. */
    uint32_t chunk_bytes;
    /* An enum hvtrace_policy. */
    uint32_t policy;

    /* hvtrace_pool_create only: the size of the pages that readers map. Default 4096. */
    uint32_t page_bytes;
    /* hvtrace_pool_create only: readers may ask for a new mask; see hvtrace_pool_poll. */
    bool mailbox;

    /* Processes only: the file stays after hvtrace_stop, as it does after a crash. */
    bool keep;
    /* Processes only: HVTRACE_DIR and the other variables do not override these fields. */
    bool ignore_environment;

    /*
     * hvtrace_pool_create only: the switches lie in the pool, and its `switches` may be NULL. A
     * reader then changes the mask by itself, with no poll and no timer tick. Log through
     * HVTRACE_SHARED_SINK. It excludes `mailbox` and `describe`.
     */
    bool shared_switches;

    /* Processes only: the file's permissions. Default 0600. */
    uint32_t mode;
    /* Processes only: the limit of HVTRACE_WAIT in microseconds. Default one second. */
    uint32_t wait_us;
    /* Processes only: where the file goes. Default /dev/shm. */
    const char *directory;

    /*
     * hvtrace_pool_create only: makes it a kernel's pool, which can be started, stopped and filtered
     * by task. Every start calls this, and so does every later change or request while logging goes
     * on. It logs the names and states of all that exists, and must not call hvtrace_pool_*.
     */
    void (*describe)(void);

    /* Must be zero. Later versions take their new fields from here. */
    uint64_t reserved_[8];
};

/* As a thread's id: every thread of the process. */
#define HVTRACE_ANY_THREAD 0xffffffffu

/* One step of a filter by task. */
struct hvtrace_task_rule {
    uint32_t pid;
    uint32_t tid;
    /* Leaves these out, instead of taking them. */
    bool exclude;
};

/* The shape of a pool, and where its parts lie, in words from its start. */
struct hvtrace_layout_ {
    uint32_t rings;
    uint32_t chunks;
    uint32_t chunk_words;
    uint32_t page_words;
    uint32_t schema_bytes;
    /* One more than the highest event id. */
    uint32_t id_limit;
    /* The size of an entry in the history or the mailbox. */
    uint32_t settings_words;
    size_t descriptors;
    size_t history;
    size_t first_chunk;
    size_t cursors;
    size_t control;
    size_t end;
};

/* The producer's handle on its pool. Nothing in it is read back from the pool's memory. */
struct hvtrace_pool {
    /* NULL until the pool is made. */
    struct hvtrace_switches *switches_;
    uint32_t *memory_;
    uint64_t (*now_)(void);
    void (*describe_)(void);
    uint64_t hz_;
    struct hvtrace_layout_ layout_;
    /* Chunk numbers wrap here: at a multiple of a ring's length, so that slots stay in step. */
    uint32_t wrap_;
    uint32_t policy_;
    uint32_t control_;
    uint32_t writers_;
    uint32_t changes_;
    uint32_t requests_;
    uint32_t flushes_;
};

/* Offsets in the pool's memory, for mapping it to a reader. Each is a multiple of the page size. */
struct hvtrace_pages {
    /* A reader only reads what lies before this. */
    size_t cursors;
    /* From `cursors` to here, the reader of a HVTRACE_DISCARD pool writes. */
    size_t mailbox;
    /* From `mailbox` to here, a reader that may change the mask writes. */
    size_t end;
};

/* The memory that `config` needs (with two chunks a ring if it leaves that open), or 0 on error. */
HVTRACE_API_ size_t hvtrace_pool_bytes(const struct hvtrace_config *config,
                                       struct hvtrace_error *error);

/*
 * Clears `memory`, makes a pool there and turns `switches` on. Returns 0, or -1 on error.
 * `memory` and `switches` must last as long as the pool and its writers. Align `memory` to a page.
 */
HVTRACE_API_ int hvtrace_pool_create(struct hvtrace_pool *pool, const struct hvtrace_config *config,
                                     struct hvtrace_switches *switches, void *memory, size_t bytes,
                                     struct hvtrace_error *error);

/*
 * Gives the next ring to `writer`, which nothing may be using. `level` is 0 for tasks, 1 for
 * interrupts and 2 for NMIs. Returns 0, or -1 once every ring has a writer.
 */
HVTRACE_API_ int hvtrace_pool_writer(struct hvtrace_pool *pool, struct hvtrace_writer *writer,
                                     uint32_t cpu, uint8_t level);

/* The groups that are on. */
HVTRACE_API_ uint64_t hvtrace_pool_mask(const struct hvtrace_pool *pool);

/* Sets the groups that are on. The pool records each change, so readers know what they miss. */
HVTRACE_API_ void hvtrace_pool_set_mask(struct hvtrace_pool *pool, uint64_t mask);

/* Sets one event's own switch. It is logged if that and its group are on. */
HVTRACE_API_ void hvtrace_pool_switch(struct hvtrace_pool *pool, uint32_t id, bool on);

/*
 * Sets whose events HVTRACE_OF logs. The last rule that matches a task decides; one that none
 * matches is taken only if there is no rule, or the first excludes. Returns 0, or -1 for more than
 * 8 rules or a pool without `describe`.
 */
HVTRACE_API_ int hvtrace_pool_set_tasks(struct hvtrace_pool *pool,
                                        const struct hvtrace_task_rule *rules, size_t count);

/* Has a kernel's pool log, beginning with what exists. Returns 0, or -1 without `describe`. */
HVTRACE_API_ int hvtrace_pool_start(struct hvtrace_pool *pool);

/* Has it log nothing, and flushes it. Its filters stay. Returns 0, or -1 without `describe`. */
HVTRACE_API_ int hvtrace_pool_stop(struct hvtrace_pool *pool);

/* Asks recorders to write out all that has been logged, without waiting for their timers. */
HVTRACE_API_ void hvtrace_pool_flush(struct hvtrace_pool *pool);

/*
 * Carries out a reader's request for a new mask, if there is one. Call it from a timer tick, or on
 * one CPU's exits. Without a tick, `shared_switches` is simpler.
 */
HVTRACE_API_ bool hvtrace_pool_poll(struct hvtrace_pool *pool);

/* Counts an event as lost because its CPU has no writer. */
HVTRACE_API_ void hvtrace_pool_count_lost(const struct hvtrace_pool *pool);

/* Tells where the parts of the pool lie. */
HVTRACE_API_ void hvtrace_pool_pages(const struct hvtrace_pool *pool, struct hvtrace_pages *pages);

/* Tells readers that the producer has ended in good order. Stop logging first. */
HVTRACE_API_ void hvtrace_pool_close(struct hvtrace_pool *pool);

#if !HVTRACE_ENABLED
#define hvtrace_pool_bytes(...) HVTRACE_SKIP_(hvtrace_pool_bytes(__VA_ARGS__), (size_t)0)
#define hvtrace_pool_create(...) HVTRACE_SKIP_(hvtrace_pool_create(__VA_ARGS__), 0)
#define hvtrace_pool_writer(...) HVTRACE_SKIP_(hvtrace_pool_writer(__VA_ARGS__), 0)
#define hvtrace_pool_mask(...) HVTRACE_SKIP_(hvtrace_pool_mask(__VA_ARGS__), (uint64_t)0)
#define hvtrace_pool_set_mask(...) HVTRACE_SKIP_(hvtrace_pool_set_mask(__VA_ARGS__), (void)0)
#define hvtrace_pool_switch(...) HVTRACE_SKIP_(hvtrace_pool_switch(__VA_ARGS__), (void)0)
#define hvtrace_pool_set_tasks(...) HVTRACE_SKIP_(hvtrace_pool_set_tasks(__VA_ARGS__), 0)
#define hvtrace_pool_start(...) HVTRACE_SKIP_(hvtrace_pool_start(__VA_ARGS__), 0)
#define hvtrace_pool_stop(...) HVTRACE_SKIP_(hvtrace_pool_stop(__VA_ARGS__), 0)
#define hvtrace_pool_flush(...) HVTRACE_SKIP_(hvtrace_pool_flush(__VA_ARGS__), (void)0)
#define hvtrace_pool_poll(...) HVTRACE_SKIP_(hvtrace_pool_poll(__VA_ARGS__), false)
#define hvtrace_pool_count_lost(...) HVTRACE_SKIP_(hvtrace_pool_count_lost(__VA_ARGS__), (void)0)
#define hvtrace_pool_close(...) HVTRACE_SKIP_(hvtrace_pool_close(__VA_ARGS__), (void)0)
#define hvtrace_pool_pages(pool, pages) \
    HVTRACE_SKIP_(hvtrace_pool_pages(pool, pages), hvtrace_no_pages_(pages))

HVTRACE_FUNCTION_ void hvtrace_no_pages_(struct hvtrace_pages *pages)
{
    pages->cursors = 0;
    pages->mailbox = 0;
    pages->end = 0;
}
#endif

#endif
