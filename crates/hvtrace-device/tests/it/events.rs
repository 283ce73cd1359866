use std::time::{Duration, Instant};

use hvtrace_device::{Level, Options, Session, Space, Tracer};
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{DeviceAction, Entry};

use crate::support::{Bench, inner_records, records};

#[test]
fn every_event_has_its_fields() {
    let trace = Bench::new().record(|tracer| {
        let disk = tracer.device("disk").unwrap();
        let bar = disk.region("bar", Space::Mmio, 0x1000, Some(2)).unwrap();
        let ports = disk.region("ports", Space::Port, 8, None).unwrap();
        ports.unmap();
        bar.map(0xfe00_0000);
        bar.map(0xfd00_0000);
        tracer.set_vcpu(Some(3));
        disk.untimed().mmio_read(0xfd00_0008, &[1, 2, 3, 4, 5, 6, 7, 8]);
        disk.begin().mmio_write(0xfd00_0010, &[1, 2, 3, 4]);
        disk.begin().mmio_fill(0xfd00_0100, 2, 0xabcd, 64);
        disk.begin().port_read(0x1f7, &[0x50]);
        disk.begin().port_write(0x1f2, &[1, 2]);
        disk.begin().port_read_string(0x1f0, 2, 256, b"abcd");
        disk.begin().port_write_string(0x1f0, 2, 1, b"efgh");
        tracer.set_vcpu(None);
        disk.irq(14, Level::High);
        disk.msi(0xfee0_0000, 0x41);
        disk.memory_read(0x8000, b"in");
        disk.memory_write(0x9000, b"out");
        drop(disk);
    });
    let expected = "\
        device_register device=0 name=disk
        region_create device=0 region=0 space=mmio bar=2 length=0x1000 name=bar
        region_create device=0 region=1 space=port bar=-1 length=0x8 name=ports
        region_map device=0 region=0 space=mmio address=0xfe000000 length=0x1000
        region_unmap device=0 region=0 space=mmio
        region_map device=0 region=0 space=mmio address=0xfd000000 length=0x1000
        vcpu_thread vcpu=3
        mmio_read device=0 vcpu=3 size=8 address=0xfd000008 value=0x807060504030201 duration=0
        mmio_write device=0 vcpu=3 size=4 address=0xfd000010 value=0x4030201 duration=timed
        mmio_fill device=0 vcpu=3 size=2 address=0xfd000100 value=0xabcd duration=timed count=64
        port_read device=0 vcpu=3 size=1 address=0x1f7 value=0x50 duration=timed
        port_write device=0 vcpu=3 size=2 address=0x1f2 value=0x201 duration=timed
        port_read_string device=0 vcpu=3 transfer=0 size=2 address=0x1f0 requested=256 count=2 duration=timed captured=4 data=abcd
        port_write_string device=0 vcpu=3 transfer=0 size=2 address=0x1f0 requested=2 count=1 duration=timed captured=4 data=efgh
        vcpu_thread vcpu=-1
        irq_line device=0 vcpu=-1 line=14 level=high
        msi device=0 vcpu=-1 value=0x41 address=0xfee00000
        memory_read device=0 vcpu=-1 transfer=0 address=0x8000 length=2 captured=2 data=in
        memory_write device=0 vcpu=-1 transfer=0 address=0x9000 length=3 captured=3 data=out
        region_unmap device=0 region=0 space=mmio
        device_deregister device=0";
    assert_eq!(records(&trace), expected.lines().map(str::trim).collect::<Vec<_>>());
}

#[test]
fn accesses_of_odd_widths_keep_every_byte() {
    let trace = Bench::new().record(|tracer| {
        let gpu = tracer.device("gpu").unwrap();
        gpu.untimed().mmio_write(0x10, &[]);
        gpu.untimed().mmio_write(0x20, &[1, 2, 3]);
        gpu.begin().mmio_write(0x30, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
        gpu.untimed().port_read(0xfffe, &[1, 2, 3, 4, 5, 6, 7, 8]);
    });
    let expected = [
        "mmio_write device=0 vcpu=-1 size=0 address=0x10 value=0x0 duration=0",
        "mmio_write device=0 vcpu=-1 size=3 address=0x20 value=0x30201 duration=0",
        "mmio_write device=0 vcpu=-1 size=8 address=0x30 value=0x807060504030201 duration=timed",
        "mmio_write device=0 vcpu=-1 size=2 address=0x38 value=0xa09 duration=0",
        "port_read device=0 vcpu=-1 size=4 address=0xfffe value=0x4030201 duration=0",
        "port_read device=0 vcpu=-1 size=4 address=0x2 value=0x8070605 duration=0",
    ];
    assert_eq!(inner_records(&trace), expected);
}

#[test]
fn a_duration_covers_the_handler_and_what_it_caused() {
    let mut outside = Duration::ZERO;
    let trace = Bench::new().record(|tracer| {
        let (disk, start) = (tracer.device("disk").unwrap(), Instant::now());
        let access = disk.begin();
        disk.irq(1, Level::Pulse);
        std::thread::sleep(Duration::from_millis(20));
        access.port_write(1, &[1]);
        outside = start.elapsed();
    });
    let mut times = Vec::new();
    trace.device_operations(|_, operation| {
        if matches!(operation.action, DeviceAction::Irq { .. } | DeviceAction::Access(_)) {
            times.push((operation.time, operation.ticks));
        }
    });
    let [(irq, None), (end, Some(ticks))] = times[..] else { panic!("{times:?}") };
    assert!((end - ticks..=end).contains(&irq));
    let seconds = ticks as f64 / trace.clock.hz.unwrap() as f64;
    assert!((0.019..outside.as_secs_f64() * 1.05).contains(&seconds), "{seconds} s");
}

#[test]
fn a_switch_silences_one_device_and_says_so() {
    let trace = Bench::new().record(|tracer| {
        let (quiet, loud) = (tracer.device("quiet").unwrap(), tracer.device("loud").unwrap());
        quiet.set_enabled(false);
        quiet.set_enabled(false);
        for device in [&quiet, &loud] {
            device.begin().port_write(1, &[1]);
            device.begin().port_read_string(1, 1, 0, &[]);
            device.irq(1, Level::Low);
            device.memory_read(0, &[]);
        }
        let access = quiet.begin();
        quiet.set_enabled(true);
        access.port_write(2, &[2]);
    });
    let lines = records(&trace);
    let of_quiet: Vec<_> = lines.iter().filter(|line| line.contains("device=0")).collect();
    let expected = [
        "device_register device=0 name=quiet",
        "device_switch device=0 on=false",
        "device_switch device=0 on=true",
        "port_write device=0 vcpu=-1 size=1 address=0x2 value=0x2 duration=0",
        "device_deregister device=0",
    ];
    assert_eq!(of_quiet, expected);
    assert_eq!(lines.len(), expected.len() + 6);
}

#[test]
fn an_address_finds_its_device_while_regions_move_and_overlap() {
    let trace = Bench::new().record(|tracer| {
        let region = |name, length| {
            tracer.device(name).unwrap().region("", Space::Mmio, length, None).unwrap()
        };
        let (outer, inner) = (region("outer", 0x100), region("inner", 0x10));
        let touch = |space, address| tracer.device_at(space, address).irq(0, Level::Low);
        outer.map(0x1000);
        inner.map(0x1020);
        for address in [0xfff, 0x1000, 0x1020, 0x1030, 0x1100] {
            touch(Space::Mmio, address);
        }
        touch(Space::Port, 0x1000);
        inner.map(0x1000);
        drop(inner);
        touch(Space::Mmio, 0x1000);
    });
    let mut found = Vec::new();
    trace.device_operations(|devices, operation| {
        if let DeviceAction::Irq { .. } = operation.action {
            found.push(devices.name(operation.device).to_owned());
        }
    });
    assert_eq!(found.join(" "), "unclaimed outer inner outer unclaimed unclaimed outer");
}

#[test]
fn padding_is_zero_in_a_ring_that_held_other_bytes() {
    let mut bench = Bench::new();
    bench.options.ring_bytes = 128 << 10;
    let trace = bench.record(|tracer| {
        let disk = tracer.device("disk").unwrap();
        disk.memory_write(0, &vec![0xff; 1 << 20]);
        disk.irq(0, Level::Low);
        disk.memory_write(0, &[1]);
    });
    let (mut entries, mut payloads) = (trace.entries(), Vec::new());
    while let Some((_, entry)) = entries.next() {
        if let Entry::Event(event) = entry {
            payloads.push(event.payload.to_vec());
        }
    }
    let [.., irq, byte, end] = &payloads[..] else { panic!() };
    assert_eq!(irq[8..], [0; 4]);
    assert!(byte.ends_with(&[1, 0, 0, 0]));
    assert_eq!(end[..], [0; 4]);
}

#[test]
fn limits_are_errors() {
    let bench = Bench::new();
    let refusal = |edit: fn(&mut Options)| {
        let mut options = bench.options.clone();
        edit(&mut options);
        Session::to_file(bench.path(), &options).err().unwrap().to_string()
    };
    let too_large = refusal(|options| options.ring_bytes = (1 << 30) + 1);
    assert_eq!(too_large, "ring_bytes is 1073741825, but must be from 131072 to 1073741824");
    assert!(refusal(|options| options.threads = 0).starts_with("threads is 0"));
    assert!(refusal(|options| options.peers = 65).starts_with("peers is 65"));
    assert!(refusal(|options| options.name = "../x".into()).contains("name"));
    assert_eq!(bench.folder.path().read_dir().unwrap().count(), 0, "a refusal left a file");

    let devices = std::iter::from_fn(|| Tracer::off().device("").ok());
    assert_eq!(devices.take(70_000).count(), 65_535);
}
