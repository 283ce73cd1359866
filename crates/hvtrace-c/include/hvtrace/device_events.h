/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The events of emulated devices, for a hypervisor's own pool. They are those of the Rust crate
 * hvtrace-device, and give `hvtrace devices`. Give the pool hvtrace_devices_schema(), and
 * hvtrace_transfers_schema() too if you log data.
 *
 * Addresses are absolute. An access is logged when its handler returns, and began `duration` ticks
 * earlier; 0 means that it was not timed. A `vcpu` or a `bar` of -1 is none.
 */
#ifndef HVTRACE_DEVICE_EVENTS_H
#define HVTRACE_DEVICE_EVENTS_H

#include "../hvtrace.h"

/* The most data in one record of a transfer. A chunk must be 128 bytes larger. */
#ifndef HVTRACE_TRANSFER_BYTES
#define HVTRACE_TRANSFER_BYTES 2048
#endif

enum hvtrace_region_space { HVTRACE_IN_MMIO = 0, HVTRACE_IN_PORTS = 1 };
enum hvtrace_irq_level { HVTRACE_IRQ_LOW = 0, HVTRACE_IRQ_HIGH = 1, HVTRACE_IRQ_PULSE = 3 };

HVTRACE_EVENTS(hvtrace_devices, 3072,
    HVTRACE_GROUP(device, 48)
    HVTRACE_GROUP(device_io, 49)
    HVTRACE_GROUP(device_irq, 50)
    HVTRACE_ENUM(RegionSpace, u8)
        HVTRACE_VALUE(mmio, HVTRACE_IN_MMIO)
        HVTRACE_VALUE(port, HVTRACE_IN_PORTS)
    HVTRACE_ENUM(LineLevel, u8)
        HVTRACE_VALUE(low, HVTRACE_IRQ_LOW)
        HVTRACE_VALUE(high, HVTRACE_IRQ_HIGH)
        HVTRACE_VALUE(pulse, HVTRACE_IRQ_PULSE)

    /* A device gets its number. */
    HVTRACE_EVENT(device, device_register, (u16, device), (str(64), name))
        HVTRACE_MEANS(device(id = device, name = name))
    /* It is gone. */
    HVTRACE_EVENT(device, device_deregister, (u16, device))
        HVTRACE_MEANS(device_end(id = device))
    /* Its accesses, interrupts and transfers are logged from now on, or are not. */
    HVTRACE_EVENT(device, device_switch, (u16, device), (bool, on))
        HVTRACE_MEANS(device_switch(id = device, on = on))
    /* It has a range of `length` addresses, which is not yet anywhere. */
    HVTRACE_EVENT(device, region_create, (u16, device), (u16, region), (enum(RegionSpace), space),
                  (i8, bar), (hex64, length), (str(64), name))
        HVTRACE_MEANS(device_region(device = device, region = region, space = space, bar = bar,
                      length = length, name = name))
    /* The region is placed at `address`, or moved there. */
    HVTRACE_EVENT(device, region_map, (u16, device), (u16, region), (enum(RegionSpace), space),
                  (hex64, address), (hex64, length))
        HVTRACE_MEANS(device_map(device = device, region = region, space = space, address = address,
                      length = length))
    /* It is taken away. */
    HVTRACE_EVENT(device, region_unmap, (u16, device), (u16, region), (enum(RegionSpace), space))
        HVTRACE_MEANS(device_unmap(device = device, region = region, space = space))
    /* The guest reads 1 to 8 bytes of device memory. */
    HVTRACE_EVENT(device_io, mmio_read, (u16, device), (i16, vcpu), (u32, size), (hex64, address),
                  (hex64, value), (u64, duration))
        HVTRACE_MEANS(device_read(device = device, vcpu = vcpu, space = mmio, address = address,
                      size = size, value = value, duration = duration))
    /* It writes them. */
    HVTRACE_EVENT(device_io, mmio_write, (u16, device), (i16, vcpu), (u32, size), (hex64, address),
                  (hex64, value), (u64, duration))
        HVTRACE_MEANS(device_write(device = device, vcpu = vcpu, space = mmio, address = address,
                      size = size, value = value, duration = duration))
    /* It writes `value` to `count` consecutive items of `size` bytes. */
    HVTRACE_EVENT(device_io, mmio_fill, (u16, device), (i16, vcpu), (u32, size), (hex64, address),
                  (hex64, value), (u64, duration), (u32, count))
        HVTRACE_MEANS(device_write(device = device, vcpu = vcpu, space = mmio, address = address,
                      size = size, value = value, duration = duration, count = count))
    /* It reads a port. */
    HVTRACE_EVENT(device_io, port_read, (u16, device), (i16, vcpu), (u16, size), (hex16, address),
                  (hex32, value), (u64, duration))
        HVTRACE_MEANS(device_read(device = device, vcpu = vcpu, space = port, address = address,
                      size = size, value = value, duration = duration))
    /* It writes one. */
    HVTRACE_EVENT(device_io, port_write, (u16, device), (i16, vcpu), (u16, size), (hex16, address),
                  (hex32, value), (u64, duration))
        HVTRACE_MEANS(device_write(device = device, vcpu = vcpu, space = port, address = address,
                      size = size, value = value, duration = duration))
    /* The device sets an interrupt line. */
    HVTRACE_EVENT(device_irq, irq_line, (u16, device), (i16, vcpu), (u32, line),
                  (enum(LineLevel), level))
        HVTRACE_MEANS(device_irq(device = device, vcpu = vcpu, line = line, level = level))
    /* It signals an interrupt by a message. */
    HVTRACE_EVENT(device_irq, msi, (u16, device), (i16, vcpu), (hex32, value), (hex64, address))
        HVTRACE_MEANS(device_msi(device = device, vcpu = vcpu, address = address, value = value))
    /* This thread runs `vcpu` from now on. */
    HVTRACE_EVENT(device, vcpu_thread, (i16, vcpu))
)

/*
 * Of `length` bytes moved, the first `captured` are in the trace. If `data` is not all of those,
 * `transfer` is not 0, and transfer_data records in the same ring bring the rest.
 */
HVTRACE_EVENTS(hvtrace_transfers, 3104,
    HVTRACE_GROUP(device_data, 51)

    /* The device reads guest memory. */
    HVTRACE_EVENT(device_data, memory_read, (u16, device), (i16, vcpu), (u32, transfer),
                  (hex64, address), (u64, length), (u64, captured),
                  (bytes(HVTRACE_TRANSFER_BYTES), data))
        HVTRACE_MEANS(device_dma(device = device, vcpu = vcpu, write = false, address = address,
                      length = length))
        HVTRACE_MEANS(transfer(id = transfer, length = captured, data = data))
    /* It writes guest memory. */
    HVTRACE_EVENT(device_data, memory_write, (u16, device), (i16, vcpu), (u32, transfer),
                  (hex64, address), (u64, length), (u64, captured),
                  (bytes(HVTRACE_TRANSFER_BYTES), data))
        HVTRACE_MEANS(device_dma(device = device, vcpu = vcpu, write = true, address = address,
                      length = length))
        HVTRACE_MEANS(transfer(id = transfer, length = captured, data = data))
    /* The guest reads `count` items of `size` bytes from one port, having asked for `requested`. */
    HVTRACE_EVENT(device_data, port_read_string, (u16, device), (i16, vcpu), (u32, transfer),
                  (u16, size), (hex16, address), (u32, requested), (u32, count), (u64, duration),
                  (u64, captured), (bytes(HVTRACE_TRANSFER_BYTES), data))
        HVTRACE_MEANS(device_read(device = device, vcpu = vcpu, space = port, address = address,
                      size = size, duration = duration, count = count, requested = requested))
        HVTRACE_MEANS(transfer(id = transfer, length = captured, data = data))
    /* It offers `requested` items to one port, which takes `count`. The data is all that it offered. */
    HVTRACE_EVENT(device_data, port_write_string, (u16, device), (i16, vcpu), (u32, transfer),
                  (u16, size), (hex16, address), (u32, requested), (u32, count), (u64, duration),
                  (u64, captured), (bytes(HVTRACE_TRANSFER_BYTES), data))
        HVTRACE_MEANS(device_write(device = device, vcpu = vcpu, space = port, address = address,
                      size = size, duration = duration, count = count, requested = requested))
        HVTRACE_MEANS(transfer(id = transfer, length = captured, data = data))
    /* More of a transfer's data, from byte `offset` of it. */
    HVTRACE_EVENT(device_data, transfer_data, (u32, transfer), (u64, offset),
                  (bytes(HVTRACE_TRANSFER_BYTES), data))
        HVTRACE_MEANS(transfer_data(id = transfer, offset = offset, data = data))
)

#endif
