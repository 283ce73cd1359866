/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The inline fast path: it appends a record to the open chunk. Opening a chunk and counting a loss
 * are left to hvtrace.c. The protocol is that of docs/reference/format-pool.md, and of `Writer::write` in the
 * Rust tracer, whose model checks cover it.
 */
#ifndef HVTRACE_RING_H
#define HVTRACE_RING_H

#include "base.h"

/*
 * Which events are on. All are off while it is zero. Keep it where no reader can write.
 * Its words are little-endian, because a pool with shared switches holds this very struct.
 */
struct hvtrace_switches {
    /* A bit for each id: all that logging tests. The rest is what it is worked out from. */
    uint32_t enabled_[128];
    /* The groups that are logged now. */
    uint32_t mask_[2];
    /* A bit for each event whose own switch is off. */
    uint32_t off_[128];
    /* A byte for each id: its group's bit plus one, or 0 if there is no such event. */
    uint32_t groups_[1024];
    /* The filter by task. The first word is 0 if every task is selected. */
    uint32_t tasks_[17];
    uint32_t is_stopped_;
    /* The groups that are logged unless it is stopped. */
    uint32_t chosen_mask_[2];
};

/*
 * The one writer of a ring: one CPU uses it, and is not moved to another during an event. If an
 * interrupt logs to it in the middle of an event, the inner event is dropped and counted. While
 * it is zero it drops everything, uncounted.
 *
 * The writer of a process's thread is the Rust tracer's, which begins with the same five fields.
 */
struct hvtrace_writer {
    uint32_t *chunk_;
    /* Words used in the chunk, shifted left by 16, plus the number of events in it. */
    uintptr_t commit_;
    /* The high half of the time at the last mark; all ones asks for a new mark. */
    uintptr_t epoch_;
    /* The highest `commit_` that fits a chunk, or 0 while an event is being written. */
    volatile uintptr_t gate_;
    uintptr_t is_rust_;

    volatile uint32_t *descriptor_;
    /* NULL if the policy is to overwrite. */
    const volatile uint32_t *cursor_;
    uint32_t *first_chunk_;
    uint32_t chunks_;
    uint32_t chunk_words_;
    /* Chunk numbers wrap here. */
    uint32_t wrap_;
    uint32_t owner_[2];
    /* The number of the next chunk to open, and its place in the ring. */
    uint32_t head_;
    uint32_t slot_;
    /* Entries in the descriptor's journal of drops. */
    uint32_t drop_reports_;
    /* Events dropped inside another (little-endian), and how many of them `dropped_` includes. */
    volatile uint32_t nested_;
    uint32_t nested_counted_;
    /* Events in the chunks before the open one. */
    uint64_t stored_;
    uint64_t dropped_;
    /* Keeps the fields above off the cache lines of the next CPU's writer, in an array. */
    unsigned char padding_[64];
};

/*
 * The slow path. If it returns true, a record of `words` words now fits. If not, the event has been
 * counted as lost. The number in the name changes with the layouts above, so that a stale library
 * does not link.
 */
HVTRACE_API_ bool hvtrace_make_room_2_(struct hvtrace_writer *writer, uintptr_t gate, uint64_t time,
                                       size_t words);

HVTRACE_API_ HVTRACE_COLD_ bool hvtrace_selects_(const struct hvtrace_switches *switches,
                                                 uint32_t pid, uint32_t tid);

HVTRACE_INLINE_ bool hvtrace_bit_(const volatile uint32_t *words, unsigned bit)
{
    return (hvtrace_little_(words[bit / 32U]) & ((uint32_t)1 << (bit % 32U))) != 0U;
}

/* An interrupt between the load and the store runs to its end, and leaves the gate as it was. */
HVTRACE_INLINE_ uintptr_t hvtrace_take_gate_(volatile uintptr_t *place)
{
    uintptr_t gate = *place;
    *place = 0;
    /* Partner: the barrier in hvtrace_commit_, in the code that this interrupts. */
    HVTRACE_BARRIER_();
    return gate;
}

/* The length of a record. The limit fits no chunk, and overflows no commit word. */
HVTRACE_INLINE_ uintptr_t hvtrace_words_(size_t fixed_bytes, size_t tail_words)
{
    size_t words = 2U + ((fixed_bytes + 3U) / 4U) + tail_words;
    return (words < 0x7fffU) ? words : 0x7fffU;
}

/* Whether the chunk has room for a record, and its last mark gave the high half of `time`. */
HVTRACE_INLINE_ bool hvtrace_fits_(const struct hvtrace_writer *writer, uintptr_t gate,
                                   uint64_t time, uintptr_t words)
{
    uintptr_t next = writer->commit_ + (words << 16) + 1U;
    uintptr_t epoch = writer->epoch_;
#if defined(__aarch64__) && defined(__GCC_ASM_FLAG_OUTPUTS__) && __SIZEOF_POINTER__ == 8
    /*
     * Compilers would use a branch for each test. If the epochs differ, the flags say "higher".
     * The last operand has `chunk_` loaded here, in one instruction with `commit_`.
     */
    bool fits;
    __asm__("cmp %1, %2, lsr #32\n\tccmp %3, %4, #2, eq"
            : "=@ccls"(fits)
            : "r"(epoch), "r"(time), "r"(next), "r"(gate), "r"(writer->chunk_));
    return fits;
#else
    /* With 64 bits, no time has all ones as its high half. */
    return (next <= gate) && ((time >> 32) == epoch) && ((sizeof(epoch) > 4U) || (~epoch != 0U));
#endif
}

/*
 * A record being stored. Sizes are constants, so packing compiles to the shifts that a person
 * would write. The stores are plain, which lets the compiler pair them: readers ignore what lies
 * past the commit word, and check afterwards that the chunk was not reused.
 */
struct hvtrace_record_ {
    uint32_t *chunk;
    uint32_t *at;
    uintptr_t commit;
    /* The first `bytes` bytes of the next word. */
    uint32_t partial;
    unsigned bytes;
    /* A whole word that waits for the next, to be stored with it. */
    uint32_t first;
    bool has_first;
};

HVTRACE_INLINE_ void hvtrace_word_(struct hvtrace_record_ *record, uint32_t word)
{
    *record->at = hvtrace_little_(word);
    record->at++;
}

/* For the header and the integers. An event's speed is bound by its number of stores. */
HVTRACE_INLINE_ void hvtrace_paired_(struct hvtrace_record_ *record, uint32_t word)
{
    record->has_first = !record->has_first;
    if (record->has_first) {
        record->first = word;
    } else {
#if defined(__x86_64__) && defined(__GNUC__)
        typedef uint64_t __attribute__((__may_alias__, __aligned__(4))) hvtrace_pair_;
        *(hvtrace_pair_ *)(void *)record->at = ((uint64_t)word << 32) | record->first;
        record->at += 2;
#else
        hvtrace_word_(record, record->first);
        hvtrace_word_(record, word);
#endif
    }
}

HVTRACE_INLINE_ void hvtrace_open_(struct hvtrace_record_ *record, struct hvtrace_writer *writer,
                                   uint32_t id, uint64_t time, uintptr_t words)
{
    record->chunk = writer->chunk_;
    /* A chunk has fewer than 2^14 events, so one shift gives the offset in bytes. */
    record->at = (uint32_t *)(void *)&((char *)record->chunk)[writer->commit_ >> 14];
#if defined(__aarch64__) && defined(__GNUC__)
    /* Hides the sum, or the first store would repeat it and not be paired with the second. */
    __asm__("" : "+r"(record->at));
#endif
    record->commit = writer->commit_ + (words << 16) + 1U;
    record->partial = 0;
    record->bytes = 0;
    record->first = 0;
    record->has_first = false;
    hvtrace_paired_(record, ((uint32_t)words << 12) | id);
    hvtrace_paired_(record, (uint32_t)time);
}

/* Appends the low `size` bytes of `bits`, at most four. */
HVTRACE_INLINE_ void hvtrace_bits_(struct hvtrace_record_ *record, uint32_t bits, unsigned size)
{
    uint32_t value = bits & (0xffffffffU >> (32U - (8U * size)));
    unsigned room = 4U - record->bytes;

    record->partial |= value << (8U * record->bytes);
    if (size < room) {
        record->bytes += size;
    } else {
        hvtrace_paired_(record, record->partial);
        record->partial = (size > room) ? (value >> (8U * room)) : 0U;
        record->bytes = size - room;
    }
}

HVTRACE_INLINE_ void hvtrace_fixed_(struct hvtrace_record_ *record, uint64_t bits, unsigned size)
{
    hvtrace_bits_(record, (uint32_t)bits, (size < 4U) ? size : 4U);
    if (size == 8U) {
        hvtrace_bits_(record, (uint32_t)(bits >> 32), 4U);
    }
}

HVTRACE_INLINE_ void hvtrace_end_fixed_(struct hvtrace_record_ *record)
{
    if (record->bytes > 0U) {
        hvtrace_paired_(record, record->partial);
    }
    if (record->has_first) {
        hvtrace_word_(record, record->first);
    }
}

/* Appends a length, then bytes padded with zeros to a whole word. */
HVTRACE_INLINE_ void hvtrace_tail_(struct hvtrace_record_ *record, const void *data, size_t size)
{
    const unsigned char *from = (const unsigned char *)data;
    size_t left = size;

    hvtrace_word_(record, (uint32_t)size);
    while (left >= 4U) {
        /* Compilers make this one load where alignment allows, and never a call of memcpy. */
        hvtrace_word_(record, (uint32_t)from[0] | ((uint32_t)from[1] << 8) |
                                  ((uint32_t)from[2] << 16) | ((uint32_t)from[3] << 24));
        from = &from[4];
        left -= 4U;
    }
    if (left > 0U) {
        uint32_t last = 0;
        while (left > 0U) {
            left--;
            last = (last << 8) | from[left];
        }
        hvtrace_word_(record, last);
    }
}

HVTRACE_INLINE_ void hvtrace_commit_(const struct hvtrace_record_ *record,
                                     struct hvtrace_writer *writer, uintptr_t gate)
{
    /* Partner: the reader's load of the commit word, which is the chunk's first. */
    HVTRACE_STORE_RELEASE_(record->chunk, hvtrace_little_((uint32_t)record->commit));
    writer->commit_ = record->commit;
    /* Partner: the barrier in hvtrace_take_gate_. */
    HVTRACE_BARRIER_();
    writer->gate_ = gate;
}

/* The bytes of `text` to log: at most `limit`, and not part of a UTF-8 character. */
HVTRACE_FUNCTION_ size_t hvtrace_text_size_(const char *text, size_t limit)
{
    const unsigned char *bytes = (const unsigned char *)text;
    size_t size = 0;

    while ((bytes != NULL) && (size < limit) && (bytes[size] != 0U)) {
        size++;
    }
    if ((size == limit) && (size > 0U)) {
        /* `text` may be an array without a NUL, so nothing past the limit is read. */
        size_t last = limit - 1U;
        size_t end;
        while ((last > 0U) && ((bytes[last] & 0xc0U) == 0x80U)) {
            last--;
        }
        /* A character has as many bytes as its first has leading ones. */
        end = last;
        for (unsigned first = bytes[last]; (first & 0x80U) != 0U; first <<= 1) {
            end++;
        }
        if (end > limit) {
            size = last;
        }
    }
    return size;
}

#endif
