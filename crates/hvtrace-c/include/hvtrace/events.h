/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Declaring events and logging them. */
#ifndef HVTRACE_EVENTS_H
#define HVTRACE_EVENTS_H

#include "clock.h"
#include "expand.h"

/*
 * Declares a block of events, at file scope and usually in a header. `items` are the macros below,
 * with nothing between them. Events are numbered from `first_id`, up to 4095. It defines
 * `const char *BLOCK_schema(void)`, whose result goes into the pool's configuration.
 */
#define HVTRACE_EVENTS(block, first_id, items) HVTRACE_BLOCK_(block##_schema, first_id, items)

/* A group: a bit of the mask, 0 to 63. It comes before its events. */
#define HVTRACE_GROUP(name, bit)                                                                          \
    HVTRACE_ITEM_(HVTRACE_NO_ID_,                                                                         \
                  HVTRACE_ITEM_CODE_(enum { hvtrace_group_##name = (bit) };                               \
                                     HVTRACE_ASSERT_((uint64_t)(bit) < 64U, "a group's bit is 0 to 63")), \
                  ("\4group \1 " #name "\n"), (+2),                                                       \
                  (HVTRACE_NUMBER_((uint64_t)1 << (bit)) HVTRACE_NUMBER_(bit)))

/* An enum, stored as u8, u16, u32 or u64. Its values follow it. Fields may hold others too. */
#define HVTRACE_ENUM(name, type)                                                                         \
    HVTRACE_ITEM_(HVTRACE_NO_ID_,                                                                        \
                  HVTRACE_ITEM_CODE_(HVTRACE_EXTENSION_ typedef hvtrace_##type##_ hvtrace_enum_##name;), \
                  ("enum " #name " " #type "\n"), (), ())

/* The name of a value, which is any integer constant. */
#define HVTRACE_VALUE(name, value) \
    HVTRACE_ITEM_(HVTRACE_NO_ID_, HVTRACE_ITEM_CODE_(), ("value \1 " #name "\n"), (+1), (HVTRACE_NUMBER_(value)))

/*
 * HVTRACE_EVENT(group, name, (type, field), ...): an event with up to 16 fields.
 *
 *     Type                              Logged from
 *     u8..u64, i8..i64, hex8..hex64     an integer
 *     bool                              a truth value
 *     enum(NAME)                        an integer
 *     str(MAX)                          a string or NULL, cut to MAX bytes
 *     bytes(MAX)                        two arguments, a pointer and a size, cut to MAX bytes
 */
#define HVTRACE_EVENT(group, ...) \
    HVTRACE_EVENT_(#group, hvtrace_group_##group, HVTRACE_FIRST_(__VA_ARGS__, ~), __VA_ARGS__)

/* What the event above it means, such as guest_exit(reason = ec). It may have several. */
#define HVTRACE_MEANS(...) HVTRACE_LINE_ITEM_("means " #__VA_ARGS__)

/* A fact that belongs to no event, such as vm(id = 1, name = "linux"). */
#define HVTRACE_DECLARE(...) HVTRACE_LINE_ITEM_("declare " #__VA_ARGS__)

/*
 * Names a place to log to, at file scope. Each argument after the name is an expression: a pointer
 * to the pool's switches, a pointer to this CPU's writer (never NULL), and the time.
 * The last two are evaluated only for an event that is on.
 */
#define HVTRACE_SINK(sink, switches, writer, now) HVTRACE_SINK_(sink, true, switches, writer, now)

/* The same for a pool with `shared_switches`. It takes a pointer to the struct hvtrace_pool. */
#define HVTRACE_SHARED_SINK(sink, pool, writer, now) \
    HVTRACE_SINK_(sink, (pool)->switches_ != NULL, (pool)->switches_, writer, now)

/* HVTRACE(sink, event, fields...) logs an event. If it is off, its fields are not evaluated. */
#define HVTRACE(sink, ...)                                                    \
    HVTRACE_LOG_(hvtrace_exists_##sink, hvtrace_switches_##sink, __VA_ARGS__, \
                 hvtrace_writer_##sink(), hvtrace_now_##sink, 0)

/* The same, with a time that was read earlier. */
#define HVTRACE_AT(sink, time, ...)                                           \
    HVTRACE_LOG_(hvtrace_exists_##sink, hvtrace_switches_##sink, __VA_ARGS__, \
                 hvtrace_writer_##sink(), NULL, time)

/* The same as HVTRACE, if the pool's filter by task also selects this thread. */
#define HVTRACE_OF(sink, pid, tid, ...)                                               \
    HVTRACE_LOG_IF_(hvtrace_exists_##sink, hvtrace_switches_##sink,                   \
                    HVTRACE_SELECTS_(hvtrace_switches_##sink, pid, tid), __VA_ARGS__, \
                    hvtrace_writer_##sink(), hvtrace_now_##sink, 0)

/* The same, if it selects either of two: for the steps of a message. */
#define HVTRACE_BETWEEN(sink, pid, tid, other_pid, other_tid, ...)                       \
    HVTRACE_LOG_IF_(hvtrace_exists_##sink, hvtrace_switches_##sink,                      \
                    HVTRACE_SELECTS_(hvtrace_switches_##sink, pid, tid) ||               \
                        HVTRACE_SELECTS_(hvtrace_switches_##sink, other_pid, other_tid), \
                    __VA_ARGS__, hvtrace_writer_##sink(), hvtrace_now_##sink, 0)

/* Whether a group is in the mask: for work that only its events need. */
#define HVTRACE_IS_ON(sink, group)                 \
    (HVTRACE_ENABLED && hvtrace_exists_##sink() && \
     hvtrace_bit_(hvtrace_switches_##sink()->mask_, hvtrace_group_##group))

/* Constants: the mask of one group, and the id of an event. */
#define HVTRACE_MASK(group) ((uint64_t)1 << hvtrace_group_##group)
#define HVTRACE_ID(event) ((uint32_t)hvtrace_id_##event)

#endif
