/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The inline fast path. It repeats `Writer::write` of the Rust tracer, whose comments and model
 * checks give the reasons; opening a chunk and counting a loss are left to the library.
 */
#ifndef HVTRACE_RING_H
#define HVTRACE_RING_H

#include "base.h"

/* Which events are on. All are off while it is zero. Keep it where no reader can write. */
struct hvtrace_switches {
    uint32_t enabled_[128];
    uint32_t mask_[2];
    uint32_t private_[1152];
    /* The first is 0 if every task is selected. */
    uint32_t tasks_[20];
};

/*
 * The one writer of a ring: one CPU uses it, and is not moved to another during an event. If an
 * interrupt logs to it in the middle of an event, the inner event is dropped and counted. While
 * it is zero it drops everything, uncounted.
 */
struct __attribute__((__aligned__(8))) hvtrace_writer {
    uint32_t *chunk_;
    /* Words used in the chunk, shifted left by 16, plus the number of events in it. */
    uintptr_t commit_;
    /* The high half of the time at the last mark; all ones asks for a new mark. */
    uintptr_t epoch_;
    /* The highest `commit_` that fits a chunk, or 0 while an event is being written. */
    volatile uintptr_t gate_;
    unsigned char private_[256 - 4 * sizeof(uintptr_t)];
};

/* The number in the name changes with these layouts, so that a stale library does not link. */
HVTRACE_API_ bool hvtrace_make_room_1_(struct hvtrace_writer *writer, uintptr_t gate, uint64_t time,
                                       size_t words);

HVTRACE_API_ __attribute__((__cold__)) bool hvtrace_selects_(const struct hvtrace_switches *switches,
                                                             uint32_t pid, uint32_t tid);

#define HVTRACE_BARRIER_() __asm__ __volatile__("" ::: "memory")

#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define HVTRACE_LITTLE_(word) __builtin_bswap32(word)
#else
#define HVTRACE_LITTLE_(word) (word)
#endif

HVTRACE_INLINE_ bool hvtrace_bit_(const volatile uint32_t *words, unsigned bit)
{
    return HVTRACE_LITTLE_(words[bit / 32]) & 1u << bit % 32;
}

/* An interrupt between the load and the store runs to its end, and leaves the gate as it was. */
HVTRACE_INLINE_ uintptr_t hvtrace_take_gate_(struct hvtrace_writer *writer)
{
    uintptr_t gate = writer->gate_;
    writer->gate_ = 0;
    /* Partner: the barrier in hvtrace_commit_, in the code that this interrupts. */
    HVTRACE_BARRIER_();
    return gate;
}

/* The limit fits no chunk, and overflows no commit word. */
HVTRACE_INLINE_ uintptr_t hvtrace_words_(size_t fixed_bytes, size_t tail_words)
{
    size_t words = 2 + (fixed_bytes + 3) / 4 + tail_words;
    return words < 0x7fff ? words : 0x7fff;
}

HVTRACE_INLINE_ bool hvtrace_fits_(const struct hvtrace_writer *writer, uintptr_t gate,
                                   uint64_t time, uintptr_t words)
{
    uintptr_t next = writer->commit_ + (words << 16) + 1, epoch = writer->epoch_;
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
    return next <= gate && time >> 32 == epoch && (sizeof epoch > 4 || ~epoch != 0);
#endif
}

/*
 * A record being stored. Sizes are constants, so packing compiles to the shifts that a person
 * would write. The stores are plain, which lets the compiler pair them: readers ignore what lies
 * past the commit word, and check afterwards that the chunk was not reused.
 */
struct hvtrace_record_ {
    uint32_t *chunk, *at;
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
    *record->at++ = HVTRACE_LITTLE_(word);
}

/* For the header and the integers. An event's speed is bound by its number of stores. */
HVTRACE_INLINE_ void hvtrace_paired_(struct hvtrace_record_ *record, uint32_t word)
{
    record->has_first = !record->has_first;
    if (record->has_first) {
        record->first = word;
    } else {
#ifdef __x86_64__
        typedef uint64_t __attribute__((__may_alias__, __aligned__(4))) hvtrace_pair_;
        *(hvtrace_pair_ *)(void *)record->at = (uint64_t)word << 32 | record->first;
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
    record->at = (uint32_t *)(void *)((char *)record->chunk + (writer->commit_ >> 14));
#ifdef __aarch64__
    /* Hides the sum, or the first store would repeat it and not be paired with the second. */
    __asm__("" : "+r"(record->at));
#endif
    record->commit = writer->commit_ + (words << 16) + 1;
    record->partial = record->bytes = record->first = 0;
    record->has_first = false;
    hvtrace_paired_(record, (uint32_t)words << 12 | id);
    hvtrace_paired_(record, (uint32_t)time);
}

/* Appends the low `size` bytes of `bits`, at most four. */
HVTRACE_INLINE_ void hvtrace_bits_(struct hvtrace_record_ *record, uint32_t bits, unsigned size)
{
    uint64_t shifted = (uint64_t)(bits & ~0u >> (32 - 8 * size)) << 8 * record->bytes;
    record->partial |= (uint32_t)shifted;
    record->bytes += size;
    if (record->bytes >= 4) {
        hvtrace_paired_(record, record->partial);
        record->partial = (uint32_t)(shifted >> 32);
        record->bytes -= 4;
    }
}

HVTRACE_INLINE_ void hvtrace_fixed_(struct hvtrace_record_ *record, uint64_t bits, unsigned size)
{
    hvtrace_bits_(record, (uint32_t)bits, size < 4 ? size : 4);
    if (size == 8)
        hvtrace_bits_(record, (uint32_t)(bits >> 32), 4);
}

HVTRACE_INLINE_ void hvtrace_end_fixed_(struct hvtrace_record_ *record)
{
    if (record->bytes > 0)
        hvtrace_paired_(record, record->partial);
    if (record->has_first)
        hvtrace_word_(record, record->first);
}

/* Appends a length, then bytes padded with zeros to a whole word. */
HVTRACE_INLINE_ void hvtrace_tail_(struct hvtrace_record_ *record, const void *data, size_t size)
{
    const unsigned char *from = (const unsigned char *)data;
    uint32_t last = 0;
    hvtrace_word_(record, (uint32_t)size);
    /* Compilers make this one load where alignment allows, and never a call of memcpy. */
    for (; size >= 4; size -= 4, from += 4)
        hvtrace_word_(record, from[0] | (uint32_t)from[1] << 8 | (uint32_t)from[2] << 16 |
                                  (uint32_t)from[3] << 24);
    if (size > 0) {
        while (size > 0)
            last = last << 8 | from[--size];
        hvtrace_word_(record, last);
    }
}

HVTRACE_INLINE_ void hvtrace_commit_(const struct hvtrace_record_ *record,
                                     struct hvtrace_writer *writer, uintptr_t gate)
{
    /* Partner: the reader's load of the commit word, which is the chunk's first. */
    __atomic_store_n(record->chunk, HVTRACE_LITTLE_((uint32_t)record->commit), __ATOMIC_RELEASE);
    writer->commit_ = record->commit;
    /* Partner: the barrier in hvtrace_take_gate_. */
    HVTRACE_BARRIER_();
    writer->gate_ = gate;
}

/* The bytes of `text` to log: at most `limit`, and not part of a UTF-8 character. */
HVTRACE_FUNCTION_ size_t hvtrace_text_size_(const char *text, size_t limit)
{
    size_t size = 0, start = limit;
    while (text && size < limit && text[size] != '\0')
        size++;
    if (size < limit || size == 0)
        return size;
    /* `text` may be an array without a NUL, so nothing past the limit is read. */
    while (--start > 0 && (text[start] & 0xc0) == 0x80) {
    }
    /* A character has as many bytes as its first has leading ones. */
    return start + (size_t)__builtin_clz(~((uint32_t)text[start] << 24)) > limit ? start : limit;
}

#endif
