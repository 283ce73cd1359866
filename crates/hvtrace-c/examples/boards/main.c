/*
 * Logs a step each millisecond for two seconds, and streams them while it waits. Then it logs a
 * burst that its ring cannot hold. The UART is the console too.
 */
#include "board.h"

#define STEPS 2000U
#define BURST 1000U
#define UNUSED_STACK 0x5aa55aa5U

HVTRACE_EVENTS(board, 1,
    HVTRACE_GROUP(work, 0)
    HVTRACE_EVENT(work, step, (u32, n))
        HVTRACE_MEANS(counter(value = n))
    HVTRACE_EVENT(work, burst, (u32, n))
    /* Larger than a frame of the stream. */
    HVTRACE_EVENT(work, table, (bytes(400), data))
    HVTRACE_EVENT(work, stack, (u32, bytes_used))
)

static struct hvtrace_switches switches;
static struct hvtrace_writer writer;
static struct hvtrace_pool pool;
static struct hvtrace_stream stream;
static struct hvtrace_config config = {
    .name = "board", .policy = HVTRACE_DISCARD, .chunk_bytes = 512, .page_bytes = 64,
};

HVTRACE_SINK(sink, &switches, &writer, config.clock.now())

static void print(const char *text)
{
    while (*text != '\0')
        text += board_send((uint8_t)*text) ? 1 : 0;
}

static size_t send_to_uart(void *unused, const uint8_t *bytes, size_t count)
{
    size_t sent = 0;
    (void)unused;
    while (sent < count && board_send(bytes[sent]))
        sent++;
    return sent;
}

static void drain(void)
{
    while (hvtrace_stream_drain(&stream, send_to_uart, NULL))
        continue;
}

static void end(const char *message)
{
    print(message);
    for (;;)
        board_power_off();
}

void fault(void)
{
    end("fault\n");
}

static void start_tracing(void)
{
    static uint32_t memory[1536];
    static struct hvtrace_stream_ring rings[1];
    static struct hvtrace_error error;

    config.schema[0] = board_schema();
    board_clock(&config.clock);
    if (hvtrace_pool_create(&pool, &config, &switches, memory, sizeof memory, &error) != 0)
        end(error.message);
    hvtrace_pool_writer(&pool, &writer, 0, 0);
    hvtrace_stream_start(&stream, &pool, rings, 1);
}

static void paint_stack(void)
{
    for (volatile uint32_t *word = stack_bottom; word < stack_bottom + 960; word++)
        *word = UNUSED_STACK;
}

static uint32_t stack_used(void)
{
    const volatile uint32_t *word = stack_bottom;
    while (*word == UNUSED_STACK)
        word++;
    return (uint32_t)((uintptr_t)stack_top - (uintptr_t)word);
}

void run(void)
{
    static uint8_t table[400];
    uint64_t due;

    paint_stack();
    print("board: starting\n");
#ifdef TOUCH_GUARD
    ((volatile uint32_t *)stack_guard)[1023] = 1;
#endif
    start_tracing();

    due = config.clock.now();
    for (uint32_t n = 0; n < STEPS; n++) {
        due += (uint32_t)config.clock.hz / 1000U;
        drain();
        while (config.clock.now() < due) {
            for (volatile uint32_t work = 0; work < 100; work++)
                continue;
        }
        HVTRACE(sink, step, n);
    }
    for (uint32_t i = 0; i < sizeof table; i++)
        table[i] = (uint8_t)i;
    HVTRACE(sink, table, table, sizeof table);
    for (uint32_t n = 0; n < BURST; n++)
        HVTRACE(sink, burst, n);
    drain();
    HVTRACE(sink, stack, stack_used());

    hvtrace_pool_close(&pool);
    drain();
    end("board: done\n");
}
