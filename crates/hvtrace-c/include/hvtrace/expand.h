/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * How events.h works. Nothing here is for users.
 *
 * One declaration is needed in several places. So an item, and a field, expands to a tuple with a
 * part for each place, and each place picks its part from all the tuples in turn.
 */
#ifndef HVTRACE_EXPAND_H
#define HVTRACE_EXPAND_H

#include "ring.h"

#define HVTRACE_OPEN_(...) __VA_ARGS__
#define HVTRACE_FIRST_(first, ...) first

/* ---- Blocks. An item is ((ids), (code), (schema text), (numbers in the text)). ---- */

/* The preprocessor cannot write a constant as text. So the library puts each number at a \1. */
HVTRACE_API_ const char *hvtrace_fill_schema_(char *out, size_t size, const char *text,
                                              const uint64_t *numbers, size_t count);

#define HVTRACE_BLOCK_(schema, first_id, items)                                                   \
    enum { schema##_before_ = (first_id) - 1, HVTRACE_END_(HVTRACE_IDS_A_ items) schema##_end_ }; \
    HVTRACE_ASSERT_(schema##_before_ >= 0 && schema##_end_ <= 4096, "an event's id is 1 to 4095") \
    HVTRACE_END_(HVTRACE_CODE_A_ items)                                                           \
    HVTRACE_FUNCTION_ const char *schema(void)                                                    \
    {                                                                                             \
        HVTRACE_SCHEMA_BODY_(HVTRACE_END_(HVTRACE_TEXT_A_ items),                                 \
                             HVTRACE_END_(HVTRACE_NUMBERS_A_ items) 0)                            \
    }

#if HVTRACE_ENABLED
#define HVTRACE_SCHEMA_BODY_(lines, ...)                                     \
    __extension__ static const char text_[] = "" lines;                      \
    static const uint64_t numbers_[] = { __VA_ARGS__ };                      \
    enum { count_ = sizeof numbers_ / sizeof *numbers_ };                    \
    static char out_[sizeof text_ + count_ * sizeof "18446744073709551615"]; \
    return hvtrace_fill_schema_(out_, sizeof out_, text_, numbers_, count_);
#define HVTRACE_MAKE_ROOM_ hvtrace_make_room_1_
#else
#define HVTRACE_SCHEMA_BODY_(lines, ...) return "";
#define HVTRACE_MAKE_ROOM_(writer, gate, time, words) false
#endif

/* A and B take turns, as a macro cannot call itself. HVTRACE_END_ removes the one left over. */
#define HVTRACE_END_(...) HVTRACE_PASTE_END_(__VA_ARGS__)
#define HVTRACE_PASTE_END_(...) __VA_ARGS__##END_
#define HVTRACE_IDS_A_(ids, code, text, numbers) HVTRACE_OPEN_ ids HVTRACE_IDS_B_
#define HVTRACE_IDS_B_(ids, code, text, numbers) HVTRACE_OPEN_ ids HVTRACE_IDS_A_
#define HVTRACE_IDS_A_END_
#define HVTRACE_IDS_B_END_
#define HVTRACE_CODE_A_(ids, code, text, numbers) HVTRACE_OPEN_ code HVTRACE_CODE_B_
#define HVTRACE_CODE_B_(ids, code, text, numbers) HVTRACE_OPEN_ code HVTRACE_CODE_A_
#define HVTRACE_CODE_A_END_
#define HVTRACE_CODE_B_END_
#define HVTRACE_TEXT_A_(ids, code, text, numbers) HVTRACE_OPEN_ text HVTRACE_TEXT_B_
#define HVTRACE_TEXT_B_(ids, code, text, numbers) HVTRACE_OPEN_ text HVTRACE_TEXT_A_
#define HVTRACE_TEXT_A_END_
#define HVTRACE_TEXT_B_END_
#define HVTRACE_NUMBERS_A_(ids, code, text, numbers) HVTRACE_OPEN_ numbers HVTRACE_NUMBERS_B_
#define HVTRACE_NUMBERS_B_(ids, code, text, numbers) HVTRACE_OPEN_ numbers HVTRACE_NUMBERS_A_
#define HVTRACE_NUMBERS_A_END_
#define HVTRACE_NUMBERS_B_END_

/* ---- Events. The variable arguments are the name and then the fields. ---- */

#define HVTRACE_EVENT_(...) HVTRACE_EVENT_ITEM_(__VA_ARGS__)
#define HVTRACE_EVENT_ITEM_(group_text, group, name, ...)                               \
    ((hvtrace_id_##name,),                                                              \
     (enum { hvtrace_group_of_##name = group }; HVTRACE_FUNCTIONS_(name, __VA_ARGS__)), \
     ("event \1 " #name " " group_text "\n" HVTRACE_EACH_(HVTRACE_LINE_, __VA_ARGS__)), \
     ((uint64_t)hvtrace_id_##name, HVTRACE_EACH_(HVTRACE_BOUND_, __VA_ARGS__)))

#define HVTRACE_STATE_(...)                                                   \
    struct hvtrace_writer *writer_, HVTRACE_EACH_(HVTRACE_HELD_, __VA_ARGS__) \
    uintptr_t gate_, uint64_t time_, uintptr_t words_
#define HVTRACE_CALL_(function, ...) \
    function(writer_, HVTRACE_EACH_(HVTRACE_PASSED_, __VA_ARGS__) gate_, time_, words_)

/* The slow path is out of line and called last, so that the fast path saves no registers for it. */
#define HVTRACE_FUNCTIONS_(name, ...)                                                               \
    HVTRACE_INLINE_ void hvtrace_store_##name(HVTRACE_STATE_(__VA_ARGS__))                          \
    {                                                                                               \
        struct hvtrace_record_ record_;                                                             \
        hvtrace_open_(&record_, writer_, hvtrace_id_##name, time_, words_);                         \
        HVTRACE_EACH_(HVTRACE_FIXED_, __VA_ARGS__)                                                  \
        hvtrace_end_fixed_(&record_);                                                               \
        HVTRACE_EACH_(HVTRACE_TAIL_, __VA_ARGS__)                                                   \
        hvtrace_commit_(&record_, writer_, gate_);                                                  \
    }                                                                                               \
    static __attribute__((__cold__, __noinline__, __unused__)) void hvtrace_slowly_##name(          \
        HVTRACE_STATE_(__VA_ARGS__))                                                                \
    {                                                                                               \
        if (HVTRACE_MAKE_ROOM_(writer_, gate_, time_, words_))                                      \
            HVTRACE_CALL_(hvtrace_store_##name, __VA_ARGS__);                                       \
    }                                                                                               \
    HVTRACE_INLINE_ void hvtrace_log_##name(HVTRACE_EACH_(HVTRACE_TAKEN_, __VA_ARGS__)              \
                                            struct hvtrace_writer *writer_, uint64_t (*now_)(void), \
                                            uint64_t time_)                                         \
    {                                                                                               \
        size_t fixed_bytes_ = 0, tail_words_ = 0;                                                   \
        uintptr_t gate_, words_;                                                                    \
        HVTRACE_EACH_(HVTRACE_LOCAL_, __VA_ARGS__)                                                  \
        HVTRACE_EACH_(HVTRACE_MEASURE_, __VA_ARGS__)                                                \
        words_ = hvtrace_words_(fixed_bytes_, tail_words_);                                         \
        gate_ = hvtrace_take_gate_(writer_);                                                        \
        /* Once the ring is held, so that its times never step back. */                             \
        if (now_)                                                                                   \
            time_ = now_();                                                                         \
        if (__builtin_expect(hvtrace_fits_(writer_, gate_, time_, words_), 1))                      \
            HVTRACE_CALL_(hvtrace_store_##name, __VA_ARGS__);                                       \
        else                                                                                        \
            HVTRACE_CALL_(hvtrace_slowly_##name, __VA_ARGS__);                                      \
    }

#define HVTRACE_LOG_(switches, name, ...)                                             \
    do {                                                                              \
        if (HVTRACE_ENABLED && hvtrace_bit_(switches()->enabled_, hvtrace_id_##name)) \
            hvtrace_log_##name(__VA_ARGS__);                                          \
    } while (0)

#define HVTRACE_LOG_IF_(sink, selected, name, ...)                                                \
    do {                                                                                          \
        if (HVTRACE_ENABLED &&                                                                    \
            hvtrace_bit_(hvtrace_switches_##sink()->enabled_, hvtrace_id_##name) &&               \
            (*(const volatile uint32_t *)hvtrace_switches_##sink()->tasks_ == 0 || (selected)))   \
            hvtrace_log_##name(__VA_ARGS__, hvtrace_now_##sink, 0);                               \
    } while (0)

#define HVTRACE_SELECTS_(sink, pid, tid) \
    (HVTRACE_ENABLED && hvtrace_selects_(hvtrace_switches_##sink(), pid, tid))

/* ---- Fields. Each of these picks one part of a field's tuple. ---- */

#define HVTRACE_TAKEN_(part, ...) HVTRACE_OPEN_ part /* parameters that users give */
#define HVTRACE_LOCAL_(a, part, ...) HVTRACE_OPEN_ part /* variables */
#define HVTRACE_MEASURE_(a, b, part, ...) HVTRACE_OPEN_ part /* adds up the size */
#define HVTRACE_HELD_(a, b, c, part, ...) HVTRACE_OPEN_ part /* parameters, once measured */
#define HVTRACE_PASSED_(a, b, c, d, part, ...) HVTRACE_OPEN_ part /* arguments for those */
#define HVTRACE_FIXED_(a, b, c, d, e, part, ...) HVTRACE_OPEN_ part /* stores an integer */
#define HVTRACE_TAIL_(a, b, c, d, e, f, part, ...) HVTRACE_OPEN_ part /* stores text or bytes */
#define HVTRACE_LINE_(a, b, c, d, e, f, g, part, ...) HVTRACE_OPEN_ part /* schema text */
#define HVTRACE_BOUND_(a, b, c, d, e, f, g, h, part, ...) HVTRACE_OPEN_ part /* numbers in that text */

#define HVTRACE_INTEGER_(type, text, v, line)                     \
    ((type v,), (), (fixed_bytes_ += sizeof v;), (type v,), (v,), \
     (hvtrace_fixed_(&record_, (uint64_t)v, sizeof v);), (), (line text "\n"), (), ~)

#define HVTRACE_STRING_(limit, text, v, line)              \
    HVTRACE_COUNTED_((const char *v,), (size_t v##_size;), \
                     hvtrace_text_size_(v, limit), limit, text, v, line)

#define HVTRACE_BYTES_(limit, text, v, line)                \
    HVTRACE_COUNTED_((const void *v, size_t v##_size,), (), \
                     v##_size < (limit) ? v##_size : (limit), limit, text, v, line)

#define HVTRACE_COUNTED_(taken, local, size, limit, text, v, line)            \
    (taken, local, (v##_size = size; tail_words_ += 1 + (v##_size + 3) / 4;), \
     (const void *v, size_t v##_size,), (v, v##_size,), (),                   \
     (hvtrace_tail_(&record_, v, v##_size);), (line text " \1\n"), ((uint64_t)(limit),), ~)

#define HVTRACE_TYPE_u8 HVTRACE_INTEGER_, uint8_t, "u8"
#define HVTRACE_TYPE_u16 HVTRACE_INTEGER_, uint16_t, "u16"
#define HVTRACE_TYPE_u32 HVTRACE_INTEGER_, uint32_t, "u32"
#define HVTRACE_TYPE_u64 HVTRACE_INTEGER_, uint64_t, "u64"
#define HVTRACE_TYPE_i8 HVTRACE_INTEGER_, int8_t, "i8"
#define HVTRACE_TYPE_i16 HVTRACE_INTEGER_, int16_t, "i16"
#define HVTRACE_TYPE_i32 HVTRACE_INTEGER_, int32_t, "i32"
#define HVTRACE_TYPE_i64 HVTRACE_INTEGER_, int64_t, "i64"
#define HVTRACE_TYPE_hex8 HVTRACE_INTEGER_, uint8_t, "hex8"
#define HVTRACE_TYPE_hex16 HVTRACE_INTEGER_, uint16_t, "hex16"
#define HVTRACE_TYPE_hex32 HVTRACE_INTEGER_, uint32_t, "hex32"
#define HVTRACE_TYPE_hex64 HVTRACE_INTEGER_, uint64_t, "hex64"
#define HVTRACE_TYPE_bool HVTRACE_INTEGER_, bool, "bool"
#define HVTRACE_TYPE__Bool HVTRACE_TYPE_bool
#define HVTRACE_TYPE_enum(name) HVTRACE_INTEGER_, hvtrace_enum_##name, "enum " #name
#define HVTRACE_TYPE_str(limit) HVTRACE_STRING_, limit, "str"
#define HVTRACE_TYPE_bytes(limit) HVTRACE_BYTES_, limit, "bytes"

typedef uint8_t hvtrace_u8_;
typedef uint16_t hvtrace_u16_;
typedef uint32_t hvtrace_u32_;
typedef uint64_t hvtrace_u64_;

#define HVTRACE_PART_(part, field) HVTRACE_PICK_(part, HVTRACE_FIELD_ field)
#define HVTRACE_PICK_(part, tuple) part tuple
#define HVTRACE_FIELD_(type, name) HVTRACE_TYPED_(HVTRACE_TYPE_##type, field_##name, "field " #name " ")
#define HVTRACE_TYPED_(...) HVTRACE_TUPLE_(__VA_ARGS__)
#define HVTRACE_TUPLE_(kind, detail, text, variable, line) kind(detail, text, variable, line)

#define HVTRACE_EACH_(part, ...) \
    HVTRACE_EACH_OF_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)(part, __VA_ARGS__)
#define HVTRACE_EACH_OF_(name, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) \
    HVTRACE_EACH_##count##_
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
