/*
 * The C tracer under remote control: `producer MEMORY STREAM` obeys the commands on its standard
 * input. tests/it/producer.rs lists them, and has the same program in Rust.
 */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <hvtrace.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"

#define MEMORY_BYTES (256 << 10)
#define GUARD_BYTES 256
#define MOST_RINGS 3

HVTRACE_EVENTS(script, 1,
    HVTRACE_GROUP(plain, 0)
    HVTRACE_GROUP(rich, 40)
    HVTRACE_EVENT(plain, pair, (u32, n), (u32, inverse))
    HVTRACE_EVENT(rich, mixed, (u8, a), (u64, b), (i16, c), (bool, d))
    HVTRACE_EVENT(rich, text, (str(20), words), (u16, n), (bytes(24), data))
)

HVTRACE_EVENTS(large, 70,
    HVTRACE_GROUP(bulk, 2)
    HVTRACE_EVENT(bulk, blob, (bytes(700), data))
)

enum control { SHARED, MAILBOX, LOCKED, KERNEL };

static struct hvtrace_switches switches;
static struct hvtrace_writer writers[MOST_RINGS];
static struct hvtrace_writer *writer = writers;
static struct hvtrace_pool pool;
static struct hvtrace_stream stream;
static struct hvtrace_stream_ring stream_rings[MOST_RINGS];
static char *memory;
static FILE *line;
static uint64_t ticks;

static uint64_t now(void) { return ticks; }
HVTRACE_SHARED_SINK(sink, &pool, writer, now())

/* The clock is read in the middle of an event, so this logs as an interrupt there would. */
static uint64_t interrupted_now(void)
{
    HVTRACE(sink, pair, 0, ~0U);
    return now();
}
HVTRACE_SHARED_SINK(interrupted, &pool, writer, interrupted_now())

static void describe(void)
{
    HVTRACE(sink, pair, 7, ~7U);
}

static void create(const uint64_t *with)
{
    struct hvtrace_error error;
    struct hvtrace_config config = {
        .name = "script",
        .schema = { script_schema(), (with[2] >= 1024) ? large_schema() : NULL, "declare vm(id = 1)" },
        .clock = { now, NULL, 0 },
        .rings = (uint32_t)with[0],
        .chunks = (uint32_t)with[1],
        .chunk_bytes = (uint32_t)with[2],
        .page_bytes = (uint32_t)with[3],
        .policy = (uint32_t)with[4],
        .shared_switches = with[5] == SHARED,
        .mailbox = with[5] == MAILBOX || with[5] == KERNEL,
        .describe = (with[5] == KERNEL) ? describe : NULL,
    };

    ticks = 100;
    writer = writers;
    CHECK(hvtrace_pool_create(&pool, &config, &switches, &memory[GUARD_BYTES], with[6], &error) == 0 ||
          (puts(error.message), false));
    for (uint32_t ring = 0; ring < config.rings; ring++)
        CHECK(hvtrace_pool_writer(&pool, &writers[ring], 10 + ring / 2, (uint8_t)(ring % 2)) == 0);
    CHECK(hvtrace_stream_start(&stream, &pool, stream_rings, MOST_RINGS) == 0);
}

static size_t send_some(void *limit, const uint8_t *bytes, size_t count)
{
    size_t most = (size_t)*(const uint64_t *)limit;
    return fwrite(bytes, 1, (count < most) ? count : most, line);
}

static void log_blob(uint64_t size)
{
    uint8_t data[700];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)(i + size);
    HVTRACE(sink, blob, data, size);
}

static void set_tasks(uint64_t count, uint64_t bits)
{
    struct hvtrace_task_rule rules[8];
    for (uint64_t i = 0; i < count; i++) {
        uint32_t rule = (uint32_t)(bits >> (8 * i));
        rules[i].pid = rule & 3;
        rules[i].tid = (rule & 16) ? HVTRACE_ANY_THREAD : ((rule >> 2) & 3);
        rules[i].exclude = (rule & 32) != 0;
    }
    (void)hvtrace_pool_set_tasks(&pool, rules, count);
}

static void obey(const char *command, uint64_t *with)
{
    static const char sentence[] = "na\303\257ve caf\303\251s cost 5 \342\202\254 or more";
    const uint32_t n = (uint32_t)with[0];

#define ON(name) else if (strcmp(command, name) == 0)
    if (strcmp(command, "create") == 0) create(with);
    ON("ring") writer = &writers[n];
    ON("wait") ticks += with[0];
    ON("pair") HVTRACE(sink, pair, n, ~n);
    ON("mixed") HVTRACE(sink, mixed, (uint8_t)n, with[0], (int16_t)n, n % 2 == 1);
    ON("text") HVTRACE(sink, text, &sentence[with[0]], (uint16_t)n, sentence, with[1]);
    ON("blob") log_blob(with[0]);
    ON("interrupted") HVTRACE(interrupted, pair, n, ~n);
    ON("of") HVTRACE_OF(sink, n, (uint32_t)with[1], pair, n, ~n);
    ON("mask") hvtrace_pool_set_mask(&pool, with[0]);
    ON("switch") hvtrace_pool_switch(&pool, n, with[1] != 0);
    ON("tasks") set_tasks(with[0], with[1]);
    ON("start") (void)hvtrace_pool_start(&pool);
    ON("stop") (void)hvtrace_pool_stop(&pool);
    ON("flush") hvtrace_pool_flush(&pool);
    ON("poll") (void)hvtrace_pool_poll(&pool);
    ON("lost") hvtrace_pool_count_lost(&pool);
    ON("close") hvtrace_pool_close(&pool);
    ON("flood") {
        for (uint32_t i = 0; i < n; i++, ticks++)
            HVTRACE(sink, pair, i, ~i);
    }
    ON("send") {
        for (uint32_t i = 0; i < n && hvtrace_stream_drain(&stream, send_some, &with[1]); i++)
            continue;
    }
    ON("sync") CHECK(fflush(line) == 0 && fputs("done\n", stderr) >= 0);
    else CHECK(!"a known command");
}

int main(int argc, char **argv)
{
    char text[200];

    CHECK(argc == 3);
    memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    line = fopen(argv[2], "ab");
    CHECK(memory != MAP_FAILED && line != NULL);
    while (fgets(text, sizeof text, stdin) != NULL) {
        const char *command = strtok(text, " \n");
        uint64_t with[7] = { 0 };
        const char *word;
        for (size_t i = 0; (word = strtok(NULL, " \n")) != NULL; i++)
            with[i] = strtoumax(word, NULL, 10);
        obey(command, with);
    }
    return 0;
}
