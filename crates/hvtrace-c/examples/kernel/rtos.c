/* What a kernel logs, and where. */
#include "rtos.h"

enum { SEND = 11, TIMER = 27 };

HVTRACE_EVENTS(names, 1,
    HVTRACE_ENUM(KernelCall, u32) HVTRACE_VALUE(send, SEND)
    HVTRACE_ENUM(KernelIrq, u32) HVTRACE_VALUE(timer, TIMER)
)

struct hvtrace_pool pool;
struct hvtrace_switches switches;
struct hvtrace_writer writer;
uint32_t memory[1 << 16];

/* Each process has one thread, number 1. */
static struct thread {
    const char *name;
    int16_t priority;
    uint8_t kind, state;
} threads[] = {
    [KERNEL_PID] = { "idle", 0, HVTRACE_KIND_IDLE, HVTRACE_RUNNING },
    [CLIENT_PID] = { "client", 30, HVTRACE_KIND_THREAD, HVTRACE_ON_SLEEP },
    [SERVER_PID] = { "server", 10, HVTRACE_KIND_THREAD, HVTRACE_ON_RECEIVE },
    [BATCH_PID] = { "batch", 20, HVTRACE_KIND_THREAD, HVTRACE_ON_SLEEP },
};
static uint32_t current, token;
static uint64_t now;

uint64_t microseconds(void)
{
    return now;
}

static void describe(void)
{
    for (uint32_t pid = 0; pid < sizeof threads / sizeof *threads; pid++) {
        const struct thread *it = &threads[pid];
        HVTRACE(cpu, process_info, pid, KERNEL_PID, it->name);
        HVTRACE(cpu, thread_info, pid, 1, it->priority, it->kind, it->name);
        HVTRACE(cpu, thread_state, pid, 1, it->state);
    }
}

int boot(struct hvtrace_error *error)
{
    struct hvtrace_config config = {
        .name = "rtos",
        .schema = { hvtrace_kernel_schema(), names_schema() },
        .clock = { microseconds, "model", 1000000 },
        .describe = describe,
    };
    if (hvtrace_pool_create(&pool, &config, &switches, memory, sizeof memory, error) != 0)
        return -1;
    hvtrace_pool_stop(&pool);
    return hvtrace_pool_writer(&pool, &writer, 0, 0);
}

static void wake(uint32_t pid)
{
    threads[pid].state = HVTRACE_READY;
    HVTRACE(cpu, thread_state, pid, 1, HVTRACE_READY);
}

static void switch_to(uint32_t pid, uint8_t leaving_as)
{
    HVTRACE(cpu, thread_switch, current, 1, leaving_as, pid, 1);
    threads[current].state = leaving_as;
    threads[current = pid].state = HVTRACE_RUNNING;
}

static void timer_wakes(uint32_t pid)
{
    HVTRACE(cpu, interrupt_enter, TIMER);
    now += 5;
    wake(pid);
    HVTRACE(cpu, interrupt_exit, TIMER);
    switch_to(pid, HVTRACE_READY);
}

void run_period(uint64_t batch_us)
{
    now += 1000;
    timer_wakes(CLIENT_PID);
    now += 50;
    HVTRACE_OF(cpu, current, 1, call_enter, SEND, SERVER_PID, 16);
    HVTRACE_BETWEEN(cpu, current, 1, SERVER_PID, HVTRACE_ANY_THREAD, message_send, ++token,
                    SERVER_PID, 0, 16);
    wake(SERVER_PID);
    switch_to(SERVER_PID, HVTRACE_ON_REPLY);

    HVTRACE_BETWEEN(cpu, current, 1, CLIENT_PID, 1, message_receive, token, CLIENT_PID, 1, 16);
    now += 100;
    if (batch_us > 0) {
        timer_wakes(BATCH_PID);
        HVTRACE_OF(cpu, current, 1, user_begin, "batch job");
        now += batch_us;
        HVTRACE_OF(cpu, current, 1, user_end);
        switch_to(SERVER_PID, HVTRACE_ON_SLEEP);
    }
    now += 100;
    HVTRACE_BETWEEN(cpu, current, 1, CLIENT_PID, 1, message_reply, token, CLIENT_PID, 1, 0);
    wake(CLIENT_PID);
    switch_to(CLIENT_PID, HVTRACE_ON_RECEIVE);

    HVTRACE_OF(cpu, current, 1, call_exit, SEND, 0);
    now += 50;
    switch_to(KERNEL_PID, HVTRACE_ON_SLEEP);
}
