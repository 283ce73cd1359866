/*
 * Every type and every way to log or lose an event, as C and as C++. It writes its pool to the
 * file that it is given, and `hvtrace print` must make events.out of that.
 */
#include <hvtrace.h>
#include <string.h>

#include "check.h"

enum { TOP_GROUP = 63, SHORT = 5 };

HVTRACE_EVENTS(first, 1,
    HVTRACE_GROUP(types, 0)
    HVTRACE_GROUP(top, TOP_GROUP)
    HVTRACE_ENUM(colour, u8)
        HVTRACE_VALUE(red, 1u << 1)
    HVTRACE_ENUM(wide, u64)
        HVTRACE_VALUE(all_ones, ~0ull)
    HVTRACE_EVENT(types, empty)
    HVTRACE_EVENT(types, unaligned, (u8, a), (u64, b), (i16, c), (i32, d), (bool, class), (i8, f))
    HVTRACE_EVENT(types, sixteen, (u8, a), (u16, b), (u32, c), (i64, d), (hex8, e), (hex16, f),
                  (hex32, g), (hex64, h), (enum(colour), i), (enum(wide), j), (u8, k), (u8, l),
                  (u8, m), (u8, n), (u8, o), (u8, p))
    HVTRACE_EVENT(types, tails, (str(SHORT), text), (u8, between), (bytes(2 * 3), data))
)

HVTRACE_EVENTS(second, 4095,
    HVTRACE_EVENT(top, last, (u32, n))
        HVTRACE_MEANS(counter(value = n, name = "n, so far"))
    HVTRACE_DECLARE(vm(id = 1, name = "guest"))
)

static struct hvtrace_switches switches;
static struct hvtrace_writer writer, unset;
static struct hvtrace_pool pool;
static uint32_t memory[16 << 10];
static uint64_t ticks = 1000;

static uint64_t now(void) { return ++ticks; }
HVTRACE_SINK(sink, &switches, &writer, now())
HVTRACE_SINK(early, &switches, &unset, now())

/* The clock is read in the middle of an event, so this logs as an interrupt there would. */
static uint64_t interrupted_now(void)
{
    HVTRACE(sink, last, 666);
    return now();
}
HVTRACE_SINK(interrupted, &switches, &writer, interrupted_now())

static void refuses(const struct hvtrace_config *config, size_t bytes, const char *cause)
{
    struct hvtrace_error error;
    if (HVTRACE_ENABLED) {
        CHECK(hvtrace_pool_create(&pool, config, &switches, memory, bytes, &error) == -1);
        CHECK(strstr(error.message, cause) || (puts(error.message), false));
        CHECK(hvtrace_pool_writer(&pool, &writer, 0, 0) == -1 && !hvtrace_pool_poll(&pool));
    }
}

static void start(void)
{
    static struct hvtrace_config config;
    struct hvtrace_pages pages;

    refuses(NULL, sizeof memory, "NULL");
    refuses(&config, sizeof memory, "`name`");
    config.name = "events";
    config.reserved_[7] = 1;
    refuses(&config, sizeof memory, "must start as zeros");
    config.reserved_[7] = 0;
    refuses(&config, sizeof memory, "`clock`");
    config.clock.now = now;
    config.schema[0] = second_schema();
    refuses(&config, sizeof memory, "`event 4095 last top`: the event's group is not declared");
    config.schema[1] = first_schema();
    refuses(&config, 100, "only 100");
    config.chunk_bytes = 100;
    refuses(&config, sizeof memory, "chunk size");
    config.chunk_bytes = 256;
    config.policy = HVTRACE_WAIT;
    refuses(&config, sizeof memory, "only processes");
    config.policy = HVTRACE_DISCARD;
    config.chunks = 4;

    CHECK(hvtrace_pool_create(&pool, &config, &switches, memory, sizeof memory, NULL) == 0);
    CHECK(hvtrace_pool_writer(&pool, &writer, 7, 0) == 0);
    hvtrace_pool_pages(&pool, &pages);
    CHECK(pages.end == hvtrace_pool_bytes(&config, NULL));
    CHECK(!HVTRACE_ENABLED || hvtrace_pool_writer(&pool, &unset, 8, 0) == -1);
}

static void log_types(void)
{
    const char no_nul[SHORT] = { 'a', 'b', 'c', 'd', 'e' };
    HVTRACE(sink, empty);
    HVTRACE(sink, unaligned, 255, 0x0102030405060708ull, -2, INT32_MIN, true, -128);
    HVTRACE(sink, sixteen, 1, 2, 3, -4, 5, 6, 7, ~0ull, 2, ~0ull, 11, 12, 13, 14, 15, 16);
    HVTRACE(sink, tails, "", 1, NULL, 0);
    HVTRACE(sink, tails, NULL, 2, "\1\2\3", 3);
    HVTRACE(sink, tails, no_nul, 3, "123456789", 9);
    HVTRACE(sink, tails, "abc\342\202\254", 4, "1234", 4);
    HVTRACE(sink, tails, "ab\342\202\254!", 5, "", 0);
}

static void log_with_switches(void)
{
    uint32_t evaluated = 0;
    hvtrace_pool_set_mask(&pool, HVTRACE_MASK(types));
    CHECK(!HVTRACE_IS_ON(sink, top) && HVTRACE_IS_ON(sink, types) == HVTRACE_ENABLED);
    HVTRACE(sink, last, ++evaluated);
    hvtrace_pool_set_mask(&pool, hvtrace_pool_mask(&pool) | HVTRACE_MASK(top));
    hvtrace_pool_switch(&pool, HVTRACE_ID(last), false);
    HVTRACE(sink, last, ++evaluated);
    hvtrace_pool_switch(&pool, HVTRACE_ID(last), true);
    HVTRACE(sink, last, ++evaluated);
    CHECK(evaluated == HVTRACE_ENABLED);
}

int main(int argc, char **argv)
{
    FILE *file = fopen(argv[argc - 1], "wb");
    HVTRACE(sink, empty);
    start();
    HVTRACE(early, empty);
    ticks = 2000;
    log_types();
    log_with_switches();

    HVTRACE(interrupted, last, 2);
    HVTRACE_AT(sink, 3000, last, 3);
    ticks = 0xfffffffe;
    HVTRACE(sink, last, 4);
    HVTRACE(sink, last, 5);
    for (uint32_t n = 0; n < 100; n++)
        HVTRACE(sink, unaligned, 0, n, 0, 0, false, 0);

    hvtrace_pool_close(&pool);
    CHECK(file && fwrite(memory, sizeof memory, 1, file) == 1 && fclose(file) == 0);
    return 0;
}
