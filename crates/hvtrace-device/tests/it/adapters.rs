//! The adapters, on the real crates. `kvm-ioctls` needs KVM, so the example tests it in the lab.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use hvtrace_device::adapters::{TracedBytes, TracedDevice, TracedMemory, TracedTrigger};
use vm_device::bus::{MmioAddress, MmioRange, PioAddress, PioRange};
use vm_device::device_manager::{IoManager, MmioManager, PioManager};
use vm_device::{MutDeviceMmio, MutDevicePio};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use vm_superio::{Serial, Trigger};

use crate::support::{Bench, each_transfer, inner_records, noise};

/// Gives back what was last written.
#[derive(Default)]
struct Latch(Vec<u8>);

impl MutDeviceMmio for Latch {
    fn mmio_read(&mut self, _: MmioAddress, _: u64, data: &mut [u8]) {
        data.copy_from_slice(&self.0);
    }

    fn mmio_write(&mut self, _: MmioAddress, _: u64, data: &[u8]) {
        self.0 = data.into();
    }
}

impl MutDevicePio for Latch {
    fn pio_read(&mut self, _: PioAddress, _: u16, data: &mut [u8]) {
        data.copy_from_slice(&self.0);
    }

    fn pio_write(&mut self, _: PioAddress, _: u16, data: &[u8]) {
        self.0 = data.into();
    }
}

#[test]
fn a_device_on_a_bus_is_traced_inside_its_lock_or_outside() {
    let [inside, outside] = [true, false].map(|is_inside| {
        inner_records(&Bench::new().record(|tracer| {
            let (device, mut bus) = (tracer.device("latch").unwrap(), IoManager::new());
            let mmio = MmioRange::new(MmioAddress(0x1000), 0x10).unwrap();
            let ports = PioRange::new(PioAddress(0x60), 4).unwrap();
            if is_inside {
                let latch = Arc::new(Mutex::new(TracedDevice { inner: Latch::default(), device }));
                bus.register_mmio(mmio, latch.clone()).and(bus.register_pio(ports, latch)).unwrap();
            } else {
                let latch = Arc::new(TracedDevice { inner: Mutex::new(Latch::default()), device });
                bus.register_mmio(mmio, latch.clone()).and(bus.register_pio(ports, latch)).unwrap();
            }
            bus.mmio_write(MmioAddress(0x1004), &[1, 2]).unwrap();
            bus.pio_read(PioAddress(0x61), &mut [0; 2]).unwrap();
            bus.pio_write(PioAddress(0x62), &[3]).unwrap();
            bus.mmio_read(MmioAddress(0x1008), &mut [0]).unwrap();
        }))
    });
    let expected = [
        "mmio_write device=0 vcpu=-1 size=2 address=0x1004 value=0x201 duration=timed",
        "port_read device=0 vcpu=-1 size=2 address=0x61 value=0x201 duration=timed",
        "port_write device=0 vcpu=-1 size=1 address=0x62 value=0x3 duration=timed",
        "mmio_read device=0 vcpu=-1 size=1 address=0x1008 value=0x3 duration=timed",
    ];
    assert_eq!(inside, expected);
    assert_eq!(outside, expected);
}

struct Count(Mutex<u32>);

impl Trigger for Count {
    type E = ();

    fn trigger(&self) -> Result<(), ()> {
        *self.0.lock().unwrap() += 1;
        Ok(())
    }
}

#[test]
fn a_serial_ports_interrupt_is_logged_and_passed_on() {
    let trace = Bench::new().record(|tracer| {
        let (inner, device) = (Count(Mutex::new(0)), tracer.device("serial").unwrap());
        let mut serial = Serial::new(TracedTrigger { inner, device, line: 4 }, std::io::sink());
        serial.write(1, 1).unwrap();
        serial.enqueue_raw_bytes(b"x").unwrap();
        assert_eq!(*serial.interrupt_evt().inner.0.lock().unwrap(), 1);
    });
    assert_eq!(inner_records(&trace), ["irq_line device=0 vcpu=-1 line=4 level=pulse"]);
}

fn memory() -> GuestMemoryMmap {
    let halves = [(GuestAddress(0), 0x8000), (GuestAddress(0x8000), 0x8000)];
    GuestMemoryMmap::from_ranges(&halves).unwrap()
}

#[test]
fn guest_memory_is_logged_with_the_bytes_that_moved() {
    let trace = Bench::new().record(|tracer| {
        let memory = TracedBytes { inner: memory(), device: tracer.device("disk").unwrap() };
        memory.write_obj(*b"ab", GuestAddress(0x10)).unwrap();
        assert_eq!(memory.load::<u8>(GuestAddress(0x11), Relaxed).unwrap(), b'b');
        memory.store(b'c', GuestAddress(0x12), Relaxed).unwrap();
        assert_eq!(&memory.read_obj::<[u8; 3]>(GuestAddress(0x10)).unwrap(), b"abc");
        assert!(memory.write_slice(b"past the end", GuestAddress(0xfffc)).is_err());
        assert!(memory.write_slice(b"outside", GuestAddress(0x2_0000)).is_err());
    });
    let expected = [
        "memory_write device=0 vcpu=-1 transfer=0 address=0x10 length=2 captured=2 data=ab",
        "memory_read device=0 vcpu=-1 transfer=0 address=0x11 length=1 captured=1 data=b",
        "memory_write device=0 vcpu=-1 transfer=0 address=0x12 length=1 captured=1 data=c",
        "memory_read device=0 vcpu=-1 transfer=0 address=0x10 length=3 captured=3 data=abc",
        "memory_write device=0 vcpu=-1 transfer=0 address=0xfffc length=4 captured=4 data=past",
    ];
    assert_eq!(inner_records(&trace), expected);
}

#[test]
fn data_that_goes_straight_to_and_from_a_file_is_logged_too() {
    let (data, mut out) = (noise(40_000), Vec::new());
    let trace = Bench::new().record(|tracer| {
        let memory = TracedBytes { inner: memory(), device: tracer.device("disk").unwrap() };
        memory.read_exact_volatile_from(GuestAddress(0x100), &mut &data[..], data.len()).unwrap();
        memory.write_all_volatile_to(GuestAddress(0x100), &mut out, data.len()).unwrap();
    });
    let mut joined = Vec::new();
    each_transfer(&trace, |moved| joined.push(moved.transfer.data));
    assert!(out == data && joined == [out, data]);
}

#[test]
fn a_guest_memory_logs_the_ranges_that_are_asked_for() {
    let trace = Bench::new().record(|tracer| {
        let memory = TracedMemory { inner: memory(), device: tracer.device("net").unwrap() };
        memory.write_obj(7u32, GuestAddress(0x10)).unwrap();
        assert_eq!(memory.read_obj::<u16>(GuestAddress(0x10)).unwrap(), 7);
    });
    let expected = [
        "memory_write device=0 vcpu=-1 transfer=0 address=0x10 length=4 captured=0 data=",
        "memory_read device=0 vcpu=-1 transfer=0 address=0x10 length=2 captured=0 data=",
    ];
    assert_eq!(inner_records(&trace), expected);
}
