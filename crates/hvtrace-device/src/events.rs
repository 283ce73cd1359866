//! The events of emulated devices, and what they mean.

/// The `vcpu` of an event that no vCPU caused.
pub const NO_VCPU: i16 = -1;
/// The `bar` of a region that is no PCI BAR.
pub const NO_BAR: i8 = -1;
/// The most data that one record of a transfer holds. Eight such records fill a 64 KiB chunk.
pub const RECORD_DATA_BYTES: usize = 8128;

hvtrace::events! {
    /// Devices, their regions, register accesses and interrupts. Every record is small.
    ///
    /// Addresses are absolute. An access is logged when its handler returns, and began `duration`
    /// ticks earlier; 0 means that it was not timed.
    pub mod ev {
        first_id = 3072;
        groups {
            /// Devices, their regions, and the threads of vCPUs.
            device = 48,
            /// Accesses to registers.
            device_io = 49,
            /// Interrupts.
            device_irq = 50,
        }
        enums {
            /// Where a region lies.
            #[derive(PartialOrd, Ord)]
            #[non_exhaustive]
            RegionSpace: u8 {
                /// Among the guest's physical addresses.
                Mmio,
                /// Among x86's I/O ports.
                Port,
            }
            /// What happens to an interrupt line.
            #[non_exhaustive]
            LineLevel: u8 {
                /// It is lowered.
                Low = 0,
                /// It is raised.
                High = 1,
                /// It is raised and lowered again.
                Pulse = 3,
            }
        }
        events {
            /// A device gets its number.
            device: device_register(device: u16, name: Str<64>) => device(id = device, name = name);
            /// It is gone.
            device: device_deregister(device: u16) => device_end(id = device);
            /// Its accesses, interrupts and transfers are logged from now on, or are not.
            device: device_switch(device: u16, on: bool) => device_switch(id = device, on = on);
            /// It has a range of `length` addresses, which is not yet anywhere.
            device: region_create(device: u16, region: u16, space: RegionSpace, bar: i8, length: Hex<u64>, name: Str<64>)
                => device_region(device = device, region = region, space = space, bar = bar, length = length, name = name);
            /// The region is placed at `address`, or moved there.
            device: region_map(device: u16, region: u16, space: RegionSpace, address: Hex<u64>, length: Hex<u64>)
                => device_map(device = device, region = region, space = space, address = address, length = length);
            /// It is taken away.
            device: region_unmap(device: u16, region: u16, space: RegionSpace)
                => device_unmap(device = device, region = region, space = space);

            /// The guest reads 1 to 8 bytes of device memory.
            device_io: mmio_read(device: u16, vcpu: i16, size: u32, address: Hex<u64>, value: Hex<u64>, duration: u64)
                => device_read(device = device, vcpu = vcpu, space = mmio, address = address, size = size, value = value, duration = duration);
            /// It writes them.
            device_io: mmio_write(device: u16, vcpu: i16, size: u32, address: Hex<u64>, value: Hex<u64>, duration: u64)
                => device_write(device = device, vcpu = vcpu, space = mmio, address = address, size = size, value = value, duration = duration);
            /// It writes `value` to `count` consecutive items of `size` bytes.
            device_io: mmio_fill(device: u16, vcpu: i16, size: u32, address: Hex<u64>, value: Hex<u64>, duration: u64, count: u32)
                => device_write(device = device, vcpu = vcpu, space = mmio, address = address, size = size, value = value, duration = duration, count = count);
            /// It reads a port.
            device_io: port_read(device: u16, vcpu: i16, size: u16, address: Hex<u16>, value: Hex<u32>, duration: u64)
                => device_read(device = device, vcpu = vcpu, space = port, address = address, size = size, value = value, duration = duration);
            /// It writes one.
            device_io: port_write(device: u16, vcpu: i16, size: u16, address: Hex<u16>, value: Hex<u32>, duration: u64)
                => device_write(device = device, vcpu = vcpu, space = port, address = address, size = size, value = value, duration = duration);

            /// The device sets an interrupt line.
            device_irq: irq_line(device: u16, vcpu: i16, line: u32, level: LineLevel)
                => device_irq(device = device, vcpu = vcpu, line = line, level = level);
            /// It signals an interrupt by a message.
            device_irq: msi(device: u16, vcpu: i16, value: Hex<u32>, address: Hex<u64>)
                => device_msi(device = device, vcpu = vcpu, address = address, value = value);

            /// This thread runs `vcpu` from now on.
            device: vcpu_thread(vcpu: i16);
        }
    }
}

hvtrace::events! {
    /// Transfers of any size, with their data. A pool with these needs chunks of 16 KiB or more.
    ///
    /// Of `length` bytes moved, the first `captured` are in the trace. If `data` is not all of
    /// those, `transfer` is not 0, and `transfer_data` records in the same ring bring the rest.
    pub mod transfers {
        first_id = 3104;
        groups {
            /// Transfers and their data.
            device_data = 51,
        }
        events {
            /// The device reads guest memory.
            device_data: memory_read(device: u16, vcpu: i16, transfer: u32, address: Hex<u64>, length: u64, captured: u64, data: Bytes<RECORD_DATA_BYTES>)
                => device_dma(device = device, vcpu = vcpu, write = false, address = address, length = length),
                   transfer(id = transfer, length = captured, data = data);
            /// It writes guest memory.
            device_data: memory_write(device: u16, vcpu: i16, transfer: u32, address: Hex<u64>, length: u64, captured: u64, data: Bytes<RECORD_DATA_BYTES>)
                => device_dma(device = device, vcpu = vcpu, write = true, address = address, length = length),
                   transfer(id = transfer, length = captured, data = data);
            /// The guest reads `count` items of `size` bytes from one port, having asked for `requested`.
            device_data: port_read_string(device: u16, vcpu: i16, transfer: u32, size: u16, address: Hex<u16>, requested: u32, count: u32, duration: u64, captured: u64, data: Bytes<RECORD_DATA_BYTES>)
                => device_read(device = device, vcpu = vcpu, space = port, address = address, size = size, duration = duration, count = count, requested = requested),
                   transfer(id = transfer, length = captured, data = data);
            /// It offers `requested` items to one port, which takes `count`. The data is all that it offered.
            device_data: port_write_string(device: u16, vcpu: i16, transfer: u32, size: u16, address: Hex<u16>, requested: u32, count: u32, duration: u64, captured: u64, data: Bytes<RECORD_DATA_BYTES>)
                => device_write(device = device, vcpu = vcpu, space = port, address = address, size = size, duration = duration, count = count, requested = requested),
                   transfer(id = transfer, length = captured, data = data);
            /// More of a transfer's data, from byte `offset` of it.
            device_data: transfer_data(transfer: u32, offset: u64, data: Bytes<RECORD_DATA_BYTES>)
                => transfer_data(id = transfer, offset = offset, data = data);
        }
    }
}
