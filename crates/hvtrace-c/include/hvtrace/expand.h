/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* How the macros of events.h work. Nothing here is for users. */
#ifndef HVTRACE_EXPAND_H
#define HVTRACE_EXPAND_H

#include "ring.h"

#define HVTRACE_OPEN_(...) __VA_ARGS__
#define HVTRACE_FIRST_(first, ...) first

/*
 * ---- Schemas ----
 *
 * The preprocessor cannot write a constant as text. So a block's schema is a template, which lies
 * in read-only data: the line below, the text, a NUL, and then numbers, each in eight bytes,
 * little-endian. hvtrace_pool_create fills it in, and `hvtrace schema` finds it in a built image by
 * that first line. Each of these characters in the text takes the next number:
 *
 *     \1  is replaced by it
 *     \3  starts an event's line: its id, its group << 16, and the most bytes of its fields << 32
 *     \4  starts a group's line: its mask
 */
#define HVTRACE_TEMPLATE_ "\2hvtrace schema\n"

#define HVTRACE_BYTE_(number, shift) (unsigned char)((uint64_t)(number) >> (shift)),
#define HVTRACE_NUMBER_(n)                                                            \
    HVTRACE_BYTE_(n, 0) HVTRACE_BYTE_(n, 8) HVTRACE_BYTE_(n, 16) HVTRACE_BYTE_(n, 24) \
    HVTRACE_BYTE_(n, 32) HVTRACE_BYTE_(n, 40) HVTRACE_BYTE_(n, 48) HVTRACE_BYTE_(n, 56)

#if HVTRACE_ENABLED
#define HVTRACE_RETURN_SCHEMA_(lines, count, ...)             \
    HVTRACE_EXTENSION_ static const struct {                  \
        char text[sizeof(HVTRACE_TEMPLATE_ lines)];           \
        unsigned char numbers[(8 * (count)) + 1];             \
    } schema_ = { HVTRACE_TEMPLATE_ lines, { __VA_ARGS__ } }; \
    return (const char *)&schema_;
#define HVTRACE_MAKE_ROOM_(writer, gate, time, words) hvtrace_make_room_2_(writer, gate, time, words)
#else
#define HVTRACE_RETURN_SCHEMA_(lines, count, ...) return "";
#define HVTRACE_MAKE_ROOM_(writer, gate, time, words) false
#endif

/* ---- Blocks ---- */

/* Every C99 compiler defines one of these. cppcheck defines neither. */
#if __STDC_HOSTED__ || __STDC__

/*
 * An item of a block is needed in several places: among the ids, the code, the schema's text, and
 * its numbers. So it expands to a tuple with a part for each, and each place walks all the tuples.
 */
#define HVTRACE_ITEM_(ids, code, text, count, numbers) (ids, code, text, count, numbers)
#define HVTRACE_NEXT_ID_(id) (id,)
#define HVTRACE_NO_ID_ ()
#define HVTRACE_ITEM_CODE_(...) (__VA_ARGS__)

#define HVTRACE_BLOCK_(schema, first_id, items)                                                   \
    enum { schema##_before_ = (first_id) - 1, HVTRACE_END_(HVTRACE_IDS_A_ items) schema##_end_ }; \
    HVTRACE_ASSERT_(schema##_before_ >= 0 && schema##_end_ <= 4096, "an event's id is 1 to 4095") \
    HVTRACE_END_(HVTRACE_CODE_A_ items)                                                           \
    HVTRACE_FUNCTION_ const char *schema(void)                                                    \
    {                                                                                             \
        HVTRACE_RETURN_SCHEMA_(HVTRACE_END_(HVTRACE_TEXT_A_ items),                               \
                               0 HVTRACE_END_(HVTRACE_COUNT_A_ items),                            \
                               HVTRACE_END_(HVTRACE_NUMBERS_A_ items) 0)                          \
    }

/* A and B take turns, as a macro cannot call itself. HVTRACE_END_ removes the one left over. */
#define HVTRACE_END_(...) HVTRACE_PASTE_END_(__VA_ARGS__)
#define HVTRACE_PASTE_END_(...) __VA_ARGS__##END_
#define HVTRACE_IDS_A_(ids, code, text, count, numbers) HVTRACE_OPEN_ ids HVTRACE_IDS_B_
#define HVTRACE_IDS_B_(ids, code, text, count, numbers) HVTRACE_OPEN_ ids HVTRACE_IDS_A_
#define HVTRACE_IDS_A_END_
#define HVTRACE_IDS_B_END_
#define HVTRACE_CODE_A_(ids, code, text, count, numbers) HVTRACE_OPEN_ code HVTRACE_CODE_B_
#define HVTRACE_CODE_B_(ids, code, text, count, numbers) HVTRACE_OPEN_ code HVTRACE_CODE_A_
#define HVTRACE_CODE_A_END_
#define HVTRACE_CODE_B_END_
#define HVTRACE_TEXT_A_(ids, code, text, count, numbers) HVTRACE_OPEN_ text HVTRACE_TEXT_B_
#define HVTRACE_TEXT_B_(ids, code, text, count, numbers) HVTRACE_OPEN_ text HVTRACE_TEXT_A_
#define HVTRACE_TEXT_A_END_
#define HVTRACE_TEXT_B_END_
#define HVTRACE_COUNT_A_(ids, code, text, count, numbers) HVTRACE_OPEN_ count HVTRACE_COUNT_B_
#define HVTRACE_COUNT_B_(ids, code, text, count, numbers) HVTRACE_OPEN_ count HVTRACE_COUNT_A_
#define HVTRACE_COUNT_A_END_
#define HVTRACE_COUNT_B_END_
#define HVTRACE_NUMBERS_A_(ids, code, text, count, numbers) HVTRACE_OPEN_ numbers HVTRACE_NUMBERS_B_
#define HVTRACE_NUMBERS_B_(ids, code, text, count, numbers) HVTRACE_OPEN_ numbers HVTRACE_NUMBERS_A_
#define HVTRACE_NUMBERS_A_END_
#define HVTRACE_NUMBERS_B_END_

#else

/*
 * cppcheck's preprocessor cannot walk a sequence of tuples. It gets each item's code in place, which
 * is all the code that runs, with ids that merely differ and no schema.
 */
#define HVTRACE_ITEM_(ids, code, text, count, numbers) ids code
#define HVTRACE_NEXT_ID_(id) enum { id = __COUNTER__ + 1 };
#define HVTRACE_NO_ID_
#define HVTRACE_ITEM_CODE_(...) __VA_ARGS__

#define HVTRACE_BLOCK_(schema, first_id, ...)  \
    __VA_ARGS__                                \
    HVTRACE_FUNCTION_ const char *schema(void) \
    {                                          \
        return HVTRACE_TEMPLATE_;              \
    }

#endif

/* An item that is one line of the schema, with no number in it. */
#define HVTRACE_LINE_ITEM_(line) HVTRACE_ITEM_(HVTRACE_NO_ID_, HVTRACE_ITEM_CODE_(), (line "\n"), (), ())

/* ---- Events. The variable arguments are the event's name and then its fields. ---- */

#define HVTRACE_EVENT_(...) HVTRACE_EVENT_ITEM_(__VA_ARGS__)
#define HVTRACE_EVENT_ITEM_(group_text, group, name, ...)                                                 \
    HVTRACE_ITEM_(HVTRACE_NEXT_ID_(hvtrace_id_##name),                                                    \
                  HVTRACE_ITEM_CODE_(HVTRACE_CONSTANTS_(group, name, __VA_ARGS__)                         \
                                     HVTRACE_FUNCTIONS_(name, __VA_ARGS__)),                              \
                  ("\3" "event \1 " #name " " group_text "\n" HVTRACE_EACH_(HVTRACE_LINE_, __VA_ARGS__)), \
                  (+2 HVTRACE_EACH_(HVTRACE_COUNT_, __VA_ARGS__)),                                        \
                  (HVTRACE_FACTS_(hvtrace_id_##name, group, hvtrace_size_of_##name)                       \
                   HVTRACE_NUMBER_(hvtrace_id_##name) HVTRACE_EACH_(HVTRACE_BOUND_, __VA_ARGS__)))

#define HVTRACE_CONSTANTS_(group, name, ...)                                       \
    enum {                                                                         \
        hvtrace_group_of_##name = group,                                           \
        hvtrace_size_of_##name = 0 HVTRACE_EACH_(HVTRACE_MOST_BYTES_, __VA_ARGS__) \
    };

#define HVTRACE_FACTS_(id, group, size) \
    HVTRACE_NUMBER_((uint64_t)(id) | ((uint64_t)(group) << 16) | ((uint64_t)(size) << 32))

#define HVTRACE_PARAMETERS_(...)                                              \
    struct hvtrace_writer *writer_, HVTRACE_EACH_(HVTRACE_HELD_, __VA_ARGS__) \
    uintptr_t gate_, uint64_t time_, uintptr_t words_
#define HVTRACE_ARGUMENTS_(...) writer_, HVTRACE_EACH_(HVTRACE_PASSED_, __VA_ARGS__) gate_, time_, words_

/*
 * The slow path is out of line and called last, so that the fast path saves no registers for it.
 * cppcheck tells functions apart by their line, so it would take a field of 0 for a NULL writer. It
 * does not follow a parameter whose first use is a cast to void.
 */
#define HVTRACE_FUNCTIONS_(name, ...)                                                                \
    HVTRACE_INLINE_ void hvtrace_store_##name(HVTRACE_PARAMETERS_(__VA_ARGS__))                      \
    {                                                                                                \
        struct hvtrace_record_ record_;                                                              \
        (void)writer_;                                                                               \
        hvtrace_open_(&record_, writer_, hvtrace_id_##name, time_, words_);                          \
        HVTRACE_EACH_(HVTRACE_FIXED_, __VA_ARGS__)                                                   \
        hvtrace_end_fixed_(&record_);                                                                \
        HVTRACE_EACH_(HVTRACE_TAIL_, __VA_ARGS__)                                                    \
        hvtrace_commit_(&record_, writer_, gate_);                                                   \
    }                                                                                                \
    HVTRACE_SLOW_PATH_ void hvtrace_slowly_##name(HVTRACE_PARAMETERS_(__VA_ARGS__))                  \
    {                                                                                                \
        (void)writer_;                                                                               \
        if (HVTRACE_MAKE_ROOM_(writer_, gate_, time_, words_)) {                                     \
            hvtrace_store_##name(HVTRACE_ARGUMENTS_(__VA_ARGS__));                                   \
        }                                                                                            \
    }                                                                                                \
    HVTRACE_INLINE_ void hvtrace_log_##name(HVTRACE_EACH_(HVTRACE_TAKEN_, __VA_ARGS__)               \
                                            struct hvtrace_writer *writer_,                          \
                                            uint64_t (*now_)(void), uint64_t given_time_)            \
    {                                                                                                \
        HVTRACE_EACH_(HVTRACE_MEASURE_, __VA_ARGS__)                                                 \
        const uintptr_t words_ = hvtrace_words_(0U HVTRACE_EACH_(HVTRACE_FIXED_BYTES_, __VA_ARGS__), \
                                                0U HVTRACE_EACH_(HVTRACE_TAIL_WORDS_, __VA_ARGS__)); \
        const uintptr_t gate_ = hvtrace_take_gate_(&writer_->gate_);                                 \
        /* Once the ring is held, so that its times never step back. */                              \
        const uint64_t time_ = (now_ != NULL) ? now_() : given_time_;                                \
        if (HVTRACE_LIKELY_(hvtrace_fits_(writer_, gate_, time_, words_))) {                         \
            hvtrace_store_##name(HVTRACE_ARGUMENTS_(__VA_ARGS__));                                   \
        } else {                                                                                     \
            hvtrace_slowly_##name(HVTRACE_ARGUMENTS_(__VA_ARGS__));                                  \
        }                                                                                            \
    }

/* ---- Sinks, and logging to them ---- */

#define HVTRACE_SINK_(sink, exists, switches, writer, now)                                            \
    HVTRACE_INLINE_ bool hvtrace_exists_##sink(void) { return HVTRACE_ENABLED && (exists); }          \
    HVTRACE_INLINE_ const struct hvtrace_switches *hvtrace_switches_##sink(void) { return switches; } \
    HVTRACE_INLINE_ struct hvtrace_writer *hvtrace_writer_##sink(void) { return writer; }             \
    HVTRACE_FUNCTION_ uint64_t hvtrace_now_##sink(void) { return now; }

#define HVTRACE_LOG_(exists, switches, name, ...)                                                   \
    do {                                                                                            \
        if (HVTRACE_ENABLED && exists() && hvtrace_bit_(switches()->enabled_, hvtrace_id_##name)) { \
            hvtrace_log_##name(__VA_ARGS__);                                                        \
        }                                                                                           \
    } while (false)

#define HVTRACE_LOG_IF_(exists, switches, selected, name, ...)                                      \
    do {                                                                                            \
        if (HVTRACE_ENABLED && exists() && hvtrace_bit_(switches()->enabled_, hvtrace_id_##name) && \
            ((*(const volatile uint32_t *)switches()->tasks_ == 0U) || (selected))) {               \
            hvtrace_log_##name(__VA_ARGS__);                                                        \
        }                                                                                           \
    } while (false)

#define HVTRACE_SELECTS_(switches, pid, tid) (HVTRACE_ENABLED && hvtrace_selects_(switches(), pid, tid))

/*
 * ---- Fields ----
 *
 * HVTRACE_EACH_(HVTRACE_PART_, name, fields...) gives one part of each field. A part is a macro for each
 * kind of field. It takes the C type or the bound, the variable, and the start of the schema's line.
 */

/* The parameters that users give. */
#define HVTRACE_TAKEN_OF_INTEGER_(type, v, line) type v,
#define HVTRACE_TAKEN_OF_STRING_(bound, v, line) const char *v,
#define HVTRACE_TAKEN_OF_BYTES_(bound, v, line) const void *v, size_t v##_given,

/* Finds how many bytes are logged. */
#define HVTRACE_MEASURE_OF_INTEGER_(type, v, line)
#define HVTRACE_MEASURE_OF_STRING_(bound, v, line) const size_t v##_size = hvtrace_text_size_(v, bound);
#define HVTRACE_MEASURE_OF_BYTES_(bound, v, line) \
    const size_t v##_size = (v##_given < (size_t)(bound)) ? v##_given : (size_t)(bound);

/* Terms of the record's size. */
#define HVTRACE_FIXED_BYTES_OF_INTEGER_(type, v, line) +sizeof(v)
#define HVTRACE_FIXED_BYTES_OF_STRING_(bound, v, line)
#define HVTRACE_FIXED_BYTES_OF_BYTES_(bound, v, line)
#define HVTRACE_TAIL_WORDS_OF_INTEGER_(type, v, line)
#define HVTRACE_TAIL_WORDS_OF_STRING_(bound, v, line) +1U + ((v##_size + 3U) / 4U)
#define HVTRACE_TAIL_WORDS_OF_BYTES_(bound, v, line) +1U + ((v##_size + 3U) / 4U)

/* Terms of the most that the fields can take. */
#define HVTRACE_MOST_BYTES_OF_INTEGER_(type, v, line) +(int)sizeof(type)
#define HVTRACE_MOST_BYTES_OF_STRING_(bound, v, line) +4 + ((((int)(bound) + 3) / 4) * 4)
#define HVTRACE_MOST_BYTES_OF_BYTES_(bound, v, line) +4 + ((((int)(bound) + 3) / 4) * 4)

/* The parameters once they are measured, and the arguments for those. */
#define HVTRACE_HELD_OF_INTEGER_(type, v, line) type v,
#define HVTRACE_HELD_OF_STRING_(bound, v, line) const void *v, size_t v##_size,
#define HVTRACE_HELD_OF_BYTES_(bound, v, line) const void *v, size_t v##_size,
#define HVTRACE_PASSED_OF_INTEGER_(type, v, line) v,
#define HVTRACE_PASSED_OF_STRING_(bound, v, line) v, v##_size,
#define HVTRACE_PASSED_OF_BYTES_(bound, v, line) v, v##_size,

/* Stores the integers, and then the strings and bytes. */
#define HVTRACE_FIXED_OF_INTEGER_(type, v, line) hvtrace_fixed_(&record_, (uint64_t)v, sizeof(v));
#define HVTRACE_FIXED_OF_STRING_(bound, v, line)
#define HVTRACE_FIXED_OF_BYTES_(bound, v, line)
#define HVTRACE_TAIL_OF_INTEGER_(type, v, line)
#define HVTRACE_TAIL_OF_STRING_(bound, v, line) hvtrace_tail_(&record_, v, v##_size);
#define HVTRACE_TAIL_OF_BYTES_(bound, v, line) hvtrace_tail_(&record_, v, v##_size);

/* The schema's line, how many numbers it has, and those numbers. */
#define HVTRACE_LINE_OF_INTEGER_(type, v, line) line "\n"
#define HVTRACE_LINE_OF_STRING_(bound, v, line) line " \1\n"
#define HVTRACE_LINE_OF_BYTES_(bound, v, line) line " \1\n"
#define HVTRACE_COUNT_OF_INTEGER_(type, v, line)
#define HVTRACE_COUNT_OF_STRING_(bound, v, line) +1
#define HVTRACE_COUNT_OF_BYTES_(bound, v, line) +1
#define HVTRACE_BOUND_OF_INTEGER_(type, v, line)
#define HVTRACE_BOUND_OF_STRING_(bound, v, line) HVTRACE_NUMBER_(bound)
#define HVTRACE_BOUND_OF_BYTES_(bound, v, line) HVTRACE_NUMBER_(bound)

/* Each type of field: its kind, its C type or bound, and its name in the schema. */
#define HVTRACE_TYPE_u8 OF_INTEGER_, uint8_t, "u8"
#define HVTRACE_TYPE_u16 OF_INTEGER_, uint16_t, "u16"
#define HVTRACE_TYPE_u32 OF_INTEGER_, uint32_t, "u32"
#define HVTRACE_TYPE_u64 OF_INTEGER_, uint64_t, "u64"
#define HVTRACE_TYPE_i8 OF_INTEGER_, int8_t, "i8"
#define HVTRACE_TYPE_i16 OF_INTEGER_, int16_t, "i16"
#define HVTRACE_TYPE_i32 OF_INTEGER_, int32_t, "i32"
#define HVTRACE_TYPE_i64 OF_INTEGER_, int64_t, "i64"
#define HVTRACE_TYPE_hex8 OF_INTEGER_, uint8_t, "hex8"
#define HVTRACE_TYPE_hex16 OF_INTEGER_, uint16_t, "hex16"
#define HVTRACE_TYPE_hex32 OF_INTEGER_, uint32_t, "hex32"
#define HVTRACE_TYPE_hex64 OF_INTEGER_, uint64_t, "hex64"
#define HVTRACE_TYPE_bool OF_INTEGER_, bool, "bool"
#define HVTRACE_TYPE__Bool OF_INTEGER_, bool, "bool"
#define HVTRACE_TYPE_enum(name) OF_INTEGER_, hvtrace_enum_##name, "enum " #name
#define HVTRACE_TYPE_str(bound) OF_STRING_, bound, "str"
#define HVTRACE_TYPE_bytes(bound) OF_BYTES_, bound, "bytes"

typedef uint8_t hvtrace_u8_;
typedef uint16_t hvtrace_u16_;
typedef uint32_t hvtrace_u32_;
typedef uint64_t hvtrace_u64_;

/* The two middle steps only have the preprocessor split what the step before them expanded. */
#define HVTRACE_FIELD_(type, name) HVTRACE_TYPE_##type, field_##name, "field " #name " "
#define HVTRACE_PART_(part, field) HVTRACE_PART_OF_FIELD_(part, HVTRACE_FIELD_ field)
#define HVTRACE_PART_OF_FIELD_(...) HVTRACE_PART_OF_TYPE_(__VA_ARGS__)
#define HVTRACE_PART_OF_TYPE_(...) HVTRACE_PART_OF_KIND_(__VA_ARGS__)
#define HVTRACE_PART_OF_KIND_(part, kind, detail, type_text, v, line) \
    part##kind(detail, v, line type_text)

#define HVTRACE_EACH_(part, ...) \
    HVTRACE_EACH_COUNTED_(HVTRACE_FIELDS_(__VA_ARGS__), part, __VA_ARGS__)
#define HVTRACE_FIELDS_(...) \
    HVTRACE_18TH_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define HVTRACE_18TH_(name, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) count
#define HVTRACE_EACH_COUNTED_(count, part, ...) HVTRACE_EACH_OF_(count, part, __VA_ARGS__)
#define HVTRACE_EACH_OF_(count, part, ...) HVTRACE_EACH_##count##_(part, __VA_ARGS__)
#define HVTRACE_EACH_0_(part, name)
#define HVTRACE_EACH_1_(part, name, field) HVTRACE_PART_(part, field)
#define HVTRACE_EACH_2_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_1_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_3_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_2_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_4_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_3_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_5_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_4_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_6_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_5_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_7_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_6_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_8_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_7_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_9_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_8_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_10_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_9_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_11_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_10_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_12_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_11_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_13_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_12_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_14_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_13_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_15_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_14_(p, n, __VA_ARGS__)
#define HVTRACE_EACH_16_(p, n, f, ...) HVTRACE_PART_(p, f) HVTRACE_EACH_15_(p, n, __VA_ARGS__)

#endif
