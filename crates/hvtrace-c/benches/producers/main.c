/*
 * Nanoseconds to log one event of two u32 fields into a 1 MiB ring that nobody reads, on x86-64.
 * Subjects take turns, so that noise reaches them all, and each one's best round counts.
 * In a tight loop the TSC hides all other work: -DLOADED_CLOCK replaces it by a load.
 */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "peer-lttng.h"

#include <hvtrace.h>
#include <stdio.h>
#include <time.h>

#include "barectf.h"

enum { EVENTS = 500000, ROUNDS = 40, RING = 1 << 20, CHUNK = 1 << 16 };

#ifdef LOADED_CLOCK
static volatile uint64_t loaded_time;
#define NOW() loaded_time
#define RUST(name) rust_##name##_load
#else
#define NOW() hvtrace_now()
#define RUST(name) rust_##name##_tsc
#endif

#define SUBJECT(name, event)                                    \
    static __attribute__((noinline)) void name(uint32_t events) \
    {                                                           \
        for (uint32_t i = 0; i < events; i++)                   \
            event;                                              \
    }

/* The floor: the clock, two stores and a release store. */
static _Alignas(64) uint8_t ring[RING];
static uint64_t head;

static inline void bare_stores(uint32_t i)
{
    volatile uint64_t *slot = (volatile uint64_t *)(ring + head % RING);
    slot[0] = NOW() << 16 | 1;
    slot[1] = (uint64_t)~i << 32 | i;
    __atomic_store_n(&head, head + 16, __ATOMIC_RELEASE);
}
SUBJECT(floor_loop, bare_stores(i))

HVTRACE_EVENTS(bench, 1,
    HVTRACE_GROUP(bench, 0)
    HVTRACE_EVENT(bench, pair, (u32, a), (u32, b))
)

static struct hvtrace_switches switches;
static struct hvtrace_writer writer;
HVTRACE_SINK(kernel, &switches, &writer, NOW())
SUBJECT(c_kernel, HVTRACE(kernel, pair, i, ~i))

HVTRACE_PROVIDER_WITH_CLOCK(process, NOW())
HVTRACE_DEFINE_PROVIDER(process)
SUBJECT(c_process, HVTRACE(process, pair, i, ~i))

void RUST(kernel)(uint32_t events), RUST(process)(uint32_t events);
double rust_record_overhead(void), rust_ring_overhead(void);

static struct barectf_default_ctx barectf;
SUBJECT(barectf_loop, barectf_default_trace_pair(&barectf, i, ~i))
SUBJECT(lttng_loop, lttng_ust_tracepoint(peer, pair, i, ~i))

static uint64_t barectf_now(void *_) { return NOW(); }
static int never_full(void *_) { return 0; }
static void open_packet(void *_) { barectf_default_open_packet(&barectf); }
static void close_packet(void *_)
{
    barectf_default_close_packet(&barectf);
    size_t next = barectf_packet_buf(&barectf) - ring + CHUNK;
    barectf_packet_set_buf(&barectf, ring + next % RING, CHUNK);
}

static bool start_hvtrace(struct hvtrace_error *error)
{
    static _Alignas(4096) char memory[2 * RING];
    static struct hvtrace_pool pool;
    struct hvtrace_config config = {
        .name = "c", .schema = { bench_schema() }, .clock = hvtrace_native_clock(),
        .chunks = RING / CHUNK, .chunk_bytes = CHUNK,
    };
    return hvtrace_pool_create(&pool, &config, &switches, memory, sizeof memory, error) == 0 &&
           hvtrace_pool_writer(&pool, &writer, 0, 0) == 0 &&
           hvtrace_start(&process, &config, error) == 0;
}

static double nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void)
{
    static struct {
        const char *name;
        void (*run)(uint32_t events);
        double best;
    } subjects[] = {
        { "floor", floor_loop },    { "barectf", barectf_loop },
        { "C", c_kernel },          { "C, process", c_process },
        { "Rust", RUST(kernel) },   { "Rust, process", RUST(process) },
#ifndef LOADED_CLOCK
        { "LTTng-UST", lttng_loop },
#endif
    };
    enum { SUBJECTS = sizeof subjects / sizeof *subjects };
    struct hvtrace_error error = { "no ring" };

    if (!lttng_ust_tracepoint_enabled(peer, pair))
        return fputs("LTTng is not recording\n", stderr), 1;
    if (!start_hvtrace(&error))
        return fprintf(stderr, "%s\n", error.message), 1;
    struct barectf_platform_callbacks callbacks = { barectf_now, never_full, open_packet, close_packet };
    barectf_init(&barectf, ring, CHUNK, callbacks, NULL);
    open_packet(NULL);

    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < SUBJECTS; i++) {
            double start = nanoseconds();
            subjects[i].run(EVENTS);
            double each = (nanoseconds() - start) / EVENTS;
            if (round == 0 || each < subjects[i].best)
                subjects[i].best = each;
        }
    }
    hvtrace_stop(&process);

    printf("{");
    for (int i = 0; i < SUBJECTS; i++)
        printf("\"%s\": %f, ", subjects[i].name, subjects[i].best);
    printf("\"record\": %f, \"ring\": %f}\n", rust_record_overhead(), rust_ring_overhead());
}
