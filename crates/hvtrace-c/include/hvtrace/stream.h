/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Sending a pool's events off the board through any byte sink: a UART, RTT, a socket.
 *
 *     static struct hvtrace_stream stream;
 *     static struct hvtrace_stream_ring rings[CPUS];
 *     hvtrace_stream_start(&stream, &pool, rings, CPUS);
 *     ...
 *     hvtrace_stream_drain(&stream, send_to_uart, NULL);    // in the idle loop
 *
 * `hvtrace record --stream /dev/ttyUSB0@115200` reads it. Bytes that are dropped or garbled cost the
 * events of their frame, which are counted. The host may start listening at any time.
 */
#ifndef HVTRACE_STREAM_H
#define HVTRACE_STREAM_H

#include "pool.h"

/* Sends up to `count` bytes and returns how many it took. It may block, or take few or none. */
typedef size_t hvtrace_send_bytes(void *context, const uint8_t *bytes, size_t count);

/* How far a stream has read one ring. */
struct hvtrace_stream_ring {
    uint32_t chunk_;
    /* In words: the chunk's first unsent one, and the start of its last event or else 0. */
    uint32_t offset_;
    uint32_t last_event_;
    uint32_t time_high_;
    uint64_t stored_;
    uint64_t dropped_;
};

/* While it is zero it sends nothing. */
struct hvtrace_stream {
    const struct hvtrace_pool *pool_;
    struct hvtrace_stream_ring *rings_;
    /* The ring whose turn it is, and the unsent words of a record that is larger than a frame. */
    uint32_t ring_;
    uint32_t owed_words_;
    /* The next change of settings to send, and its first unsent word. */
    uint32_t change_;
    uint32_t change_offset_;
    /* The stream repeats the pool's description in rounds. This is how far the round has come. */
    uint32_t round_step_;
    /* Rounds that go out at once: the first, and those after the pool is closed. */
    uint32_t urgent_rounds_;
    uint64_t round_time_;
    bool was_round_;
    bool is_ending_;
    uint32_t frames_;
    /* The frame that is going out, and the range of its bytes that the sink has yet to take. */
    uint32_t sent_;
    uint32_t end_;
    uint32_t buffer_[65];
};

/*
 * Has `stream` send all that `pool` holds and will hold. `rings` has `count` elements, one for each
 * of the pool's rings, and must last as long as the stream. Under HVTRACE_DISCARD the stream is the
 * pool's one reader. Returns 0, or -1 if the pool is not made or `count` is too small.
 */
HVTRACE_API_ int hvtrace_stream_start(struct hvtrace_stream *stream, const struct hvtrace_pool *pool,
                                      struct hvtrace_stream_ring *rings, size_t count);

/*
 * Offers `send` the next frame, of at most 255 bytes, or the rest of the last. Returns false if there
 * was nothing to send. Keep calling it on an idle system: it repeats the schema for a host that joins
 * late. After hvtrace_pool_close, call it until it returns false, and the host's recording ends.
 * Calls on one stream must not overlap. Logging may go on, on any CPU, and even inside `send`.
 */
HVTRACE_API_ bool hvtrace_stream_drain(struct hvtrace_stream *stream, hvtrace_send_bytes *send,
                                       void *context);

#if !HVTRACE_ENABLED
#define hvtrace_stream_start(...) HVTRACE_SKIP_(hvtrace_stream_start(__VA_ARGS__), 0)
#define hvtrace_stream_drain(...) HVTRACE_SKIP_(hvtrace_stream_drain(__VA_ARGS__), false)
#endif

#endif
