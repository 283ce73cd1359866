/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What every other header needs. */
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
#define HVTRACE_ASSERT_(test, why) static_assert(test, why);
#else
#define HVTRACE_API_ extern
#define HVTRACE_ASSERT_(test, why) __extension__ _Static_assert(test, why);
#endif

#define HVTRACE_INLINE_ static __inline__ __attribute__((__always_inline__, __unused__))
#define HVTRACE_FUNCTION_ static __inline__ __attribute__((__unused__))

/* With tracing off, a call is still checked by the compiler, but gives `result` and is not made. */
#define HVTRACE_SKIP_(call, result) __extension__({ if (0) (void)(call); result; })

/* Why a call failed. Every parameter of this type may be NULL. */
struct hvtrace_error {
    char message[256];
};

#endif
