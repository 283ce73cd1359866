/* Makes a pool of the ready-made events, and writes it to standard output. */
#define HVTRACE_TRANSFER_BYTES 8128
#include <hvtrace/device_events.h>
#include <hvtrace/kernel.h>

#include "check.h"

int main(void)
{
    static struct hvtrace_switches switches;
    static struct hvtrace_pool pool;
    static uint32_t memory[16 << 10];
    struct hvtrace_config config = {
        .name = "vocabulary",
        .schema = { hvtrace_kernel_schema(), hvtrace_devices_schema(), hvtrace_transfers_schema() },
        .clock = hvtrace_native_clock(),
        .chunk_bytes = HVTRACE_TRANSFER_BYTES + 128,
    };

    CHECK(hvtrace_pool_create(&pool, &config, &switches, memory, sizeof memory, NULL) == 0);
    CHECK(fwrite(memory, sizeof memory, 1, stdout) == 1);
    return 0;
}
