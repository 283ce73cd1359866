/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Device tracing for VMMs on Linux: register accesses, interrupts and DMA, with their data.
 *
 *     struct hvtrace_device_options options = { .name = "my-vmm", .output = "vmm.hvt" };
 *     struct hvtrace_device_session *session = hvtrace_device_start(&options, &error);
 *     struct hvtrace_device *disk = hvtrace_device_register(session, "disk");
 *
 *     uint64_t start = hvtrace_device_begin(disk);
 *     handle_write(offset, data, size);
 *     hvtrace_device_mmio_write(disk, start, base + offset, data, size);
 *
 *     hvtrace_device_finish(session, NULL, &error);
 *
 * Any thread may call any function. Given a NULL session, device or region, each does nothing, so
 * a VMM that was not asked for a trace only leaves its session NULL.
 */
#ifndef HVTRACE_DEVICE_H
#define HVTRACE_DEVICE_H

#include "base.h"

struct hvtrace_device_session;
struct hvtrace_device;
struct hvtrace_device_region;

/* Zero or NULL gives a field's default. With neither `output` nor `peer_of`, `hvtrace record` reads. */
struct hvtrace_device_options {
    const char *name;      /* Needed: 1 to 64 letters, digits, '.', '_' or '-'. */
    const char *output;    /* The .hvt file that a flush thread writes. */
    const char *peer_of;   /* Or the directory that another process got from hvtrace_device_peer_directory. */
    const char *directory; /* For the pool and the peers' directories: /dev/shm. */
    size_t ring_bytes;     /* For each thread, from 128 KiB to 1 GiB: 8 MiB. */
    size_t data_cap;       /* If `cap_data`, the bytes of each transfer that are kept. */
    uint32_t threads;      /* That log at once, up to 1,024: 128. */
    uint32_t patience_us;  /* How long a thread waits for room before it drops events: 1 s. */
    uint32_t peers;        /* Directories to make for peers, up to 64. */
    uint32_t mode;         /* Of the pool's file: 0600. */
    bool cap_data;         /* Whether `data_cap` applies. */
    uint64_t reserved_[8]; /* Must be zero. Later versions take their new fields from here. */
};

/* What was written, the peers' events included. */
struct hvtrace_device_report {
    uint64_t events, lost, bytes;
    uint64_t warnings; /* Such as a peer's pool that was refused. */
    char first_warning[256];
    uint64_t reserved_[8];
};

enum { HVTRACE_DEVICE_MMIO, HVTRACE_DEVICE_PORT };
enum { HVTRACE_DEVICE_LOW = 0, HVTRACE_DEVICE_HIGH = 1, HVTRACE_DEVICE_PULSE = 3 };
/* As a vCPU or a BAR. */
#define HVTRACE_DEVICE_NONE (-1)
/* As the start of an access: it has no duration, which saves a reading of the clock. */
#define HVTRACE_DEVICE_UNTIMED 0

/* Returns NULL on error. */
HVTRACE_API_ struct hvtrace_device_session *hvtrace_device_start(const struct hvtrace_device_options *options,
                                                                 struct hvtrace_error *error);

/*
 * Writes what is left and frees the session. Its devices stay valid, and log nothing more.
 * Returns 0, or -1 if the trace is cut short. `report` may be NULL.
 */
HVTRACE_API_ int hvtrace_device_finish(struct hvtrace_device_session *session,
                                       struct hvtrace_device_report *report, struct hvtrace_error *error);

/* Valid as long as the session; NULL unless `peer` is less than the options' `peers`. */
HVTRACE_API_ const char *hvtrace_device_peer_directory(const struct hvtrace_device_session *session, uint32_t peer);

/* Says which vCPU this thread runs from now on, and allocates its ring. */
HVTRACE_API_ void hvtrace_device_set_vcpu(const struct hvtrace_device_session *session, int vcpu);

/* Returns NULL once the session has had 65,535 devices. */
HVTRACE_API_ struct hvtrace_device *hvtrace_device_register(const struct hvtrace_device_session *session,
                                                            const char *name);

/* Frees the device, which no thread may still use. In the trace it ends with its last region. */
HVTRACE_API_ void hvtrace_device_deregister(struct hvtrace_device *device);

/* Switches its accesses, interrupts and transfers. */
HVTRACE_API_ void hvtrace_device_set_enabled(const struct hvtrace_device *device, bool on);

/* Keeps only the first `bytes` of each of its transfers. */
HVTRACE_API_ void hvtrace_device_set_data_cap(const struct hvtrace_device *device, size_t bytes);

/* Returns NULL if `space` is unknown, or once the device has had 65,535 regions. */
HVTRACE_API_ struct hvtrace_device_region *hvtrace_device_region_create(const struct hvtrace_device *device,
                                                                        const char *name, int space,
                                                                        uint64_t length, int bar);
HVTRACE_API_ void hvtrace_device_region_map(const struct hvtrace_device_region *region, uint64_t address);
HVTRACE_API_ void hvtrace_device_region_unmap(const struct hvtrace_device_region *region);
/* Unmaps and frees it. */
HVTRACE_API_ void hvtrace_device_region_destroy(struct hvtrace_device_region *region);

/* Call this before a handler, and one of the next seven after it. Addresses are absolute. */
HVTRACE_API_ uint64_t hvtrace_device_begin(const struct hvtrace_device *device);

HVTRACE_API_ void hvtrace_device_mmio_read(const struct hvtrace_device *device, uint64_t start, uint64_t address,
                                           const void *data, size_t bytes);
HVTRACE_API_ void hvtrace_device_mmio_write(const struct hvtrace_device *device, uint64_t start, uint64_t address,
                                            const void *data, size_t bytes);
HVTRACE_API_ void hvtrace_device_port_read(const struct hvtrace_device *device, uint64_t start, uint16_t port,
                                           const void *data, size_t bytes);
HVTRACE_API_ void hvtrace_device_port_write(const struct hvtrace_device *device, uint64_t start, uint16_t port,
                                            const void *data, size_t bytes);
/* The guest wrote `value` to `count` consecutive items of `size` bytes. */
HVTRACE_API_ void hvtrace_device_mmio_fill(const struct hvtrace_device *device, uint64_t start, uint64_t address,
                                           uint8_t size, uint64_t value, uint32_t count);
/* It asked for `requested` items of `size` bytes, and got `data`. */
HVTRACE_API_ void hvtrace_device_port_read_string(const struct hvtrace_device *device, uint64_t start,
                                                  uint16_t port, uint8_t size, uint32_t requested,
                                                  const void *data, size_t bytes);
/* It offered `data` in items of `size` bytes, of which `taken` were taken. */
HVTRACE_API_ void hvtrace_device_port_write_string(const struct hvtrace_device *device, uint64_t start,
                                                   uint16_t port, uint8_t size, uint32_t taken,
                                                   const void *data, size_t bytes);

/* A level that is neither low nor high is a pulse. */
HVTRACE_API_ void hvtrace_device_irq(const struct hvtrace_device *device, uint32_t line, int level);
HVTRACE_API_ void hvtrace_device_msi(const struct hvtrace_device *device, uint64_t address, uint32_t value);

/* The device has read or written guest memory. If `data` is NULL, only the extent is logged. */
HVTRACE_API_ void hvtrace_device_memory_read(const struct hvtrace_device *device, uint64_t address,
                                             const void *data, size_t bytes);
HVTRACE_API_ void hvtrace_device_memory_write(const struct hvtrace_device *device, uint64_t address,
                                              const void *data, size_t bytes);

#endif
