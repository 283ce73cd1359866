/* A kernel's use of the header, with its own types and no others, to count instructions in. */
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT64_TYPE__ uint64_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef __SIZE_TYPE__ size_t;
typedef _Bool bool;
enum { false, true };
#define NULL ((void *)0)

#define HVTRACE_NO_STD_HEADERS
#include <hvtrace.h>

HVTRACE_EVENTS(kernel, 1,
    HVTRACE_GROUP(probe, 0)
    HVTRACE_EVENT(probe, two_words, (u32, a), (u32, b))
)

struct cpu {
    struct hvtrace_writer writer;
};

register struct cpu *this_cpu __asm__("x18");
extern struct hvtrace_switches switches;
HVTRACE_SINK(kernel, &switches, &this_cpu->writer, hvtrace_now())

void log_two(uint32_t a, uint32_t b)
{
    HVTRACE(kernel, two_words, a, b);
}
