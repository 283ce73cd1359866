/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What every other header needs, and all that depends on the compiler. */
#ifndef HVTRACE_BASE_H
#define HVTRACE_BASE_H

/* A kernel with its own bool, size_t, uintptr_t and intN_t defines this, and includes them first. */
#ifndef HVTRACE_NO_STD_HEADERS
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

/* 0 if HVTRACE_OFF has compiled tracing out. The library is then not needed. */
#ifdef HVTRACE_OFF
#define HVTRACE_ENABLED 0
#else
#define HVTRACE_ENABLED 1
#endif

#ifdef __cplusplus
#define HVTRACE_API_ extern "C"
#else
#define HVTRACE_API_ extern
#endif

#ifdef __GNUC__

#define HVTRACE_INLINE_ static __inline__ __attribute__((__always_inline__, __unused__))
#define HVTRACE_FUNCTION_ static __inline__ __attribute__((__unused__))
#define HVTRACE_SLOW_PATH_ static __attribute__((__cold__, __noinline__, __unused__))
#define HVTRACE_COLD_ __attribute__((__cold__))
#define HVTRACE_EXTENSION_ __extension__
#define HVTRACE_LIKELY_(test) (__builtin_expect((test), 1) != 0)

/* A barrier orders memory against an interrupt on this CPU; the others, against other CPUs. */
#define HVTRACE_BARRIER_() __asm__ __volatile__("" ::: "memory")
#define HVTRACE_ACQUIRE_FENCE_() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define HVTRACE_RELEASE_FENCE_() __atomic_thread_fence(__ATOMIC_RELEASE)
#define HVTRACE_STORE_RELEASE_(place, value) __atomic_store_n((place), (value), __ATOMIC_RELEASE)

/* With tracing off, a call is still checked by the compiler, but gives `result` and is not made. */
#define HVTRACE_SKIP_(call, result) __extension__({ if (0) (void)(call); result; })

#else

/*
 * C99 has no way to order memory. With a compiler other than GCC or Clang, define this function:
 * neither the compiler nor the processor may move a load or a store across a call of it.
 */
HVTRACE_API_ void hvtrace_fence(void);

#define HVTRACE_INLINE_ static inline
#define HVTRACE_FUNCTION_ static inline
#define HVTRACE_SLOW_PATH_ static inline
#define HVTRACE_COLD_
#define HVTRACE_EXTENSION_
#define HVTRACE_LIKELY_(test) (test)

#define HVTRACE_BARRIER_() hvtrace_fence()
#define HVTRACE_ACQUIRE_FENCE_() hvtrace_fence()
#define HVTRACE_RELEASE_FENCE_() hvtrace_fence()
#define HVTRACE_STORE_RELEASE_(place, value) \
    do {                                     \
        hvtrace_fence();                     \
        *(place) = (value);                  \
    } while (false)

#define HVTRACE_SKIP_(call, result) ((void)sizeof((call), 0), (result))

#endif

#if defined(__cplusplus)
#define HVTRACE_ASSERT_(test, why) static_assert(test, why);
#elif defined(__GNUC__)
#define HVTRACE_ASSERT_(test, why) __extension__ _Static_assert(test, why);
#else
#define HVTRACE_ASSERT_(test, why) extern char hvtrace_assertion_[(test) ? 1 : -1];
#endif

/* Turns a number into the little-endian word that a pool holds, or back. */
HVTRACE_INLINE_ uint32_t hvtrace_little_(uint32_t word)
{
#if defined(__BYTE_ORDER__) && (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
    return word;
#else
    const unsigned char *bytes = (const unsigned char *)&word;
    return (uint32_t)bytes[0] | ((uint32_t)bytes[1] << 8) | ((uint32_t)bytes[2] << 16) |
           ((uint32_t)bytes[3] << 24);
#endif
}

/* Why a call failed. Every parameter of this type may be NULL. */
struct hvtrace_error {
    char message[256];
};

#endif
