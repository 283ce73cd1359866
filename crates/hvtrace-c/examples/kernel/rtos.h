/* A model of a kernel with one CPU and a clock of its own, so that it runs anywhere. */
#include <hvtrace/kernel.h>

enum { KERNEL_PID, CLIENT_PID, SERVER_PID, BATCH_PID };

extern struct hvtrace_pool pool;
extern struct hvtrace_switches switches;
extern struct hvtrace_writer writer;
extern uint32_t memory[1 << 16];
uint64_t microseconds(void);

HVTRACE_SINK(cpu, &switches, &writer, microseconds())

/* Makes the pool, with logging stopped. Returns 0, or -1 with a message. */
int boot(struct hvtrace_error *error);

/* A timer wakes the client, which asks the server. A batch job takes the server's CPU for a time. */
void run_period(uint64_t batch_us);
