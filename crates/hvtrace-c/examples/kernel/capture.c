/*
 * A capture program of your own: it traces three periods of the client out of many.
 *
 *     make && build/capture rtos.pool && hvtrace why rtos.pool
 */
#include <stdio.h>

#include "rtos.h"

int main(int argc, char **argv)
{
    const struct hvtrace_task_rule client = { CLIENT_PID, HVTRACE_ANY_THREAD, false };
    struct hvtrace_error error = { "usage: capture OUT" };
    FILE *out;

    if (argc != 2 || boot(&error) != 0)
        return fprintf(stderr, "%s\n", error.message), 2;
    run_period(0);

    hvtrace_pool_set_mask(&pool, ~HVTRACE_MASK(memory));
    hvtrace_pool_switch(&pool, HVTRACE_ID(message_receive), false);
    hvtrace_pool_set_tasks(&pool, &client, 1);
    hvtrace_pool_start(&pool);
    run_period(0);
    HVTRACE(cpu, user_string, 1, "the batch job is due");
    run_period(8000);
    run_period(0);
    hvtrace_pool_stop(&pool);
    run_period(0);

    /* A pool describes itself, so its bytes are a trace. */
    out = fopen(argv[1], "wb");
    if (!out || fwrite(memory, sizeof memory, 1, out) != 1 || fclose(out) != 0)
        return perror(argv[1]), 2;
    return 0;
}
