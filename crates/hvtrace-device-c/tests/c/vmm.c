/* Calls every function, in a VMM and in a peer that it forks. vmm.out is what the trace must hold. */
#define _POSIX_C_SOURCE 200809L
#include <hvtrace/device.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct hvtrace_error error;

#define CHECK(test)                                                           \
    if (!(test)) {                                                            \
        fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #test, error.message); \
        exit(1);                                                              \
    }

static void log_all(struct hvtrace_device_session *session)
{
    struct hvtrace_device *disk = hvtrace_device_register(session, "disk");
    struct hvtrace_device_region *bar = hvtrace_device_region_create(disk, "bar", HVTRACE_DEVICE_MMIO, 0x1000, 2);
    struct hvtrace_device_region *ports =
        hvtrace_device_region_create(disk, "ports", HVTRACE_DEVICE_PORT, 8, HVTRACE_DEVICE_NONE);
    CHECK(!hvtrace_device_region_create(disk, "nowhere", 2, 8, 0));
    hvtrace_device_region_map(bar, 0xfe000000);
    hvtrace_device_region_map(ports, 0x1f0);

    hvtrace_device_set_vcpu(session, 3);
    hvtrace_device_mmio_read(disk, HVTRACE_DEVICE_UNTIMED, 0xfe000008, "\1\2\3\4\5\6\7\10", 8);
    hvtrace_device_mmio_write(disk, hvtrace_device_begin(disk), 0xfe000010, "\1\2\3\4", 4);
    hvtrace_device_mmio_fill(disk, hvtrace_device_begin(disk), 0xfe000100, 2, 0xabcd, 64);
    hvtrace_device_port_read(disk, hvtrace_device_begin(disk), 0x1f7, "\x50", 1);
    hvtrace_device_port_write(disk, hvtrace_device_begin(disk), 0x1f2, "\1\2", 2);
    hvtrace_device_port_read_string(disk, hvtrace_device_begin(disk), 0x1f0, 2, 256, "abcd", 4);
    hvtrace_device_port_write_string(disk, hvtrace_device_begin(disk), 0x1f0, 2, 1, "efgh", 4);

    hvtrace_device_set_vcpu(session, HVTRACE_DEVICE_NONE);
    hvtrace_device_irq(disk, 14, HVTRACE_DEVICE_HIGH);
    hvtrace_device_irq(disk, 14, HVTRACE_DEVICE_LOW);
    hvtrace_device_irq(disk, 15, HVTRACE_DEVICE_PULSE);
    hvtrace_device_msi(disk, 0xfee00000, 0x41);
    hvtrace_device_memory_read(disk, 0x8000, "past the cap", 12);
    hvtrace_device_set_data_cap(disk, 2);
    hvtrace_device_memory_write(disk, 0x9000, "past the cap", 12);
    hvtrace_device_memory_write(disk, 0xa000, NULL, 4096);
    hvtrace_device_set_enabled(disk, false);
    hvtrace_device_irq(disk, 99, HVTRACE_DEVICE_HIGH);

    hvtrace_device_region_unmap(bar);
    hvtrace_device_region_destroy(bar);
    hvtrace_device_region_destroy(ports);
    hvtrace_device_deregister(disk);
}

static void peer(const char *directory)
{
    struct hvtrace_device_options options = { .name = "backend", .peer_of = directory, .threads = 1 };
    struct hvtrace_device_session *session = hvtrace_device_start(&options, &error);
    CHECK(session);
    hvtrace_device_memory_write(hvtrace_device_register(session, "net"), 0xb000, "packet", 6);
    _exit(hvtrace_device_finish(session, NULL, NULL));
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    log_all(NULL);
    CHECK(hvtrace_device_finish(NULL, NULL, NULL) == 0);

    struct hvtrace_device_options options = {
        .name = "vmm", .output = argv[1], .directory = "/nonexistent", .ring_bytes = 1, .data_cap = 4,
        .threads = 1025, .patience_us = 5000000, .peers = 1, .mode = 0640, .cap_data = true,
    };
    CHECK(!hvtrace_device_start(NULL, NULL));
    options.reserved_[7] = 1;
    CHECK(!hvtrace_device_start(&options, &error) && strstr(error.message, "must start as zeros"));
    options.reserved_[7] = 0;
    CHECK(!hvtrace_device_start(&options, &error) && strstr(error.message, "ring_bytes is 1,"));
    options.ring_bytes = 16 << 20;
    CHECK(!hvtrace_device_start(&options, &error) && strstr(error.message, "threads is 1025,"));
    options.threads = 0;
    CHECK(!hvtrace_device_start(&options, &error) && strstr(error.message, "/nonexistent"));
    options.directory = NULL;
    struct hvtrace_device_session *session = hvtrace_device_start(&options, &error);
    CHECK(session && !hvtrace_device_peer_directory(session, 1));
    log_all(session);

    int status;
    if (fork() == 0) {
        char *directory = strdup(hvtrace_device_peer_directory(session, 0));
        /* The parent's session logs nothing here, and ending it leaves the parent's alone. */
        log_all(session);
        CHECK(hvtrace_device_finish(session, NULL, &error) == 0);
        peer(directory);
    }
    CHECK(wait(&status) > 0 && status == 0);

    struct hvtrace_device_report report;
    CHECK(hvtrace_device_finish(session, &report, &error) == 0);
    CHECK(report.events == 27 && report.lost == 0 && report.bytes > 0);
    CHECK(report.warnings == 0 && report.first_warning[0] == 0);
    return 0;
}
