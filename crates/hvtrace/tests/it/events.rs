//! From `events!` to the bytes in a ring, and the switches in between.

use hvtrace::{
    Config, Error, Owner, Policy, Pool, PoolReader, Region, Settings, Sink, Tracer, trace,
};

use crate::support::{CREATED, Seen, config, create, memory, with};

const NAME_BYTES: usize = 5;

hvtrace::events! {
    mod ev {
        groups { sched = 0, io = 63 }
        enums {
            Class: u16 { Wfi = 1, DataAbort = 0x24, HVC64, }
        }
        declare { vm(id = 65535, kind = idle, name = "the idle one"); }
        events {
            sched: tick();
            /// Names that the macro uses itself must not get in the way.
            sched: enter(time: u16, sink: u16, r#type: Raw<Class>)
                => state(vm = time, vcpu = sink, to = running), priority(vm = time, value = -1);
            io: every(
                a: u8, name: Str<NAME_BYTES>, b: u64, c: i16, d: bool, data: Bytes<6>, e: Class,
                f: Hex<u64>, g: i8, h: i32, i: i64,
            );
        }
    }
}

hvtrace::events! {
    mod device {
        first_id = 4095;
        groups { io = 63 }
        events { io: irq(line: u32); }
    }
}

const SCHEMA: &[&str] = &[ev::SCHEMA, device::SCHEMA, "declare vm(id = 1)"];

fn start(config: &Config<'static, '_>) -> (Pool<'static>, impl Sink + use<>, PoolReader<'static>) {
    let (mut pool, reader) = create(config);
    let tracer = Tracer::new(pool.writer(Owner::cpu(0, 0)).unwrap(), pool.switches(), || 500);
    (pool, tracer, reader)
}

fn plain() -> Config<'static, 'static> {
    config(SCHEMA, Policy::Overwrite, 4, 1024)
}

fn on(sink: &impl Sink) -> Vec<u16> {
    (0..=u16::MAX).filter(|&id| sink.is_on(id)).collect()
}

#[test]
fn the_pool_holds_every_block_of_schema() {
    let expected = "group 0 sched\ngroup 63 io\n\
        enum Class u16\nvalue 1 wfi\nvalue 36 data_abort\nvalue 37 hvc64\n\
        declare vm(id = 65535, kind = idle, name = \"the idle one\")\n\
        event 1 tick sched\n\
        event 2 enter sched\nfield time u16\nfield sink u16\nfield type enum Class\n\
        means state(vm = time, vcpu = sink, to = running)\nmeans priority(vm = time, value = -1)\n\
        event 3 every io\nfield a u8\nfield name str 5\nfield b u64\nfield c i16\nfield d bool\n\
        field data bytes 6\nfield e enum Class\nfield f hex64\nfield g i8\nfield h i32\n\
        field i i64\n\
        group 63 io\nevent 4095 irq io\nfield line u32\n\
        declare vm(id = 1)\n";
    assert_eq!(start(&plain()).2.schema(&mut [0; 1024]), Ok(expected));
}

#[test]
fn fixed_fields_are_packed_before_the_bounded_ones() {
    let (_, sink, reader) = start(&plain());
    let (b, f) = (0x1112_1314_1516_1718u64, 0xf1f2_f3f4_f5f6_f7f8u64);
    trace!(
        sink,
        ev::every(1, "abcdé", b, -2, true, b"01234567", ev::Class::DataAbort, f, -3, -4, -5)
    );
    let expected: [&[u8]; _] = [
        &[1],
        &b.to_le_bytes(),
        &[0xfe, 0xff, 1, 0x24, 0],
        &f.to_le_bytes(),
        &[0xfd],
        &(-4i32).to_le_bytes(),
        &(-5i64).to_le_bytes(),
        &[0],
        b"\x04\0\0\0abcd",
        b"\x06\0\0\x00012345\0\0",
    ];
    assert_eq!(Seen::all(&reader, 0).events[0].payload, expected.concat());
}

#[test]
fn each_way_of_logging_gives_its_id_and_time() {
    let (_, sink, reader) = start(&plain());
    trace!(sink, ev::tick());
    trace!(&sink, at = 1 << 40, crate::events::device::irq(9));
    ev::enter(&sink, 1, 2, 0x3f);
    let events = Seen::all(&reader, 0).events;
    let events: Vec<_> =
        events.iter().map(|event| (event.id, event.time, &*event.payload)).collect();
    let expected: [(_, _, &[u8]); _] =
        [(1, 500, &[]), (4095, 1 << 40, &[9, 0, 0, 0]), (2, 500, &[1, 0, 2, 0, 0x3f, 0, 0, 0])];
    assert_eq!(events, expected);
}

#[test]
fn an_event_that_is_off_evaluates_nothing() {
    let (_, sink, reader) = start(&with(plain(), |it| it.mask = ev::groups::sched.mask()));
    let mut calls = 0;
    let mut call = || {
        calls += 1;
        0u16
    };
    trace!(sink, at = call().into(), device::irq(call().into()));
    device::irq(&sink, 0);
    trace!(sink, ev::enter(call(), 0, 0));
    assert_eq!((calls, Seen::all(&reader, 0).total), (1, 1));
    assert!(sink.enabled(ev::groups::sched) && !sink.enabled(ev::groups::io));
}

#[test]
fn an_event_needs_its_group_and_its_switch() {
    let (mut pool, sink, reader) = start(&plain());
    assert_eq!(on(&sink), [1, 2, 3, 4095]);
    pool.switch_event(device::irq::ID, false, 200);
    pool.set_mask(device::MASK, 300);
    assert_eq!(on(&sink), [3]);
    pool.switch_event(device::irq::ID, true, 400);
    assert_eq!(on(&sink), [3, 4095]);

    let history = reader.changes().map(|number| reader.change(number).unwrap());
    let history =
        history.map(|it| (it.time, it.settings.allows(1, 0), it.settings.allows(4095, 63)));
    let expected =
        [(CREATED, true, true), (200, true, false), (300, false, false), (400, false, true)];
    assert_eq!(history.collect::<Vec<_>>(), expected);
}

#[test]
fn the_history_keeps_the_last_changes() {
    let (mut pool, _, reader) = start(&plain());
    (1..100).for_each(|n| pool.set_mask(n, n));
    assert_eq!(reader.changes(), 69..100);
    let mask = |number| reader.change(number).map(|change| change.settings.mask);
    assert_eq!([68, 69, 99, 100].map(mask), [None, Some(69), Some(99), None]);
}

#[test]
fn a_request_acts_as_the_control_allows() {
    let request = Settings::new(1);
    let (_, sink, reader) = start(&with(plain(), |it| it.switches = None));
    reader.request(&request, 200).unwrap();
    assert_eq!((on(&sink), reader.change(1).unwrap().time), (vec![1, 2], 200));

    let (mut pool, sink, reader) = start(&with(plain(), |it| it.mailbox = true));
    reader.request(&request, 200).unwrap();
    assert_eq!(on(&sink).len(), 4);
    assert!(pool.poll_mailbox(300) && !pool.poll_mailbox(400));
    assert_eq!((on(&sink), reader.change(1).unwrap().time), (vec![1, 2], 300));

    assert_eq!(start(&plain()).2.request(&request, 200), Err(Error::Locked));
}

#[test]
fn a_bad_configuration_names_its_fault() {
    let fault = |config: Config<'static, '_>| {
        Pool::create(Region::new(memory(1024)), &config).unwrap_err().to_string()
    };
    let wait = Policy::Wait { limit_us: 1 };
    assert!(fault(plain()).ends_with("bytes are needed, but there are only 1024"));
    assert!(fault(config(SCHEMA, wait, 1, 1024)).starts_with("the number of chunks is 1,"));
    assert!(fault(config(SCHEMA, wait, 2, 1000)).starts_with("the chunk size is 1000,"));
    assert!(
        fault(with(plain(), |it| {
            it.policy = wait;
            it.pause = None;
        }))
        .contains("pause")
    );
    let large = ["group 0 g\nevent 1 e g\nfield data bytes 57"];
    assert!(fault(config(&large, wait, 2, 128)).contains("largest event's fields is 64"));
    assert!(fault(config(&[ev::SCHEMA, "event 2 e io"], wait, 2, 1024)).contains("first_id"));
}

#[test]
fn fit_uses_the_memory_and_keeps_writable_pages_apart() {
    let mut config = with(plain(), |it| it.page_bytes = 4096);
    config.geometry.rings = 3;
    let mut config = config.fit(1 << 20).unwrap();
    let layout = config.layout().unwrap();
    config.geometry.chunks += 1;
    assert!(layout.bytes() <= 1 << 20 && config.layout().unwrap().bytes() > 1 << 20);
    let (cursors, control) = (layout.cursor_pages(), layout.control_pages());
    assert!(layout.ring_bytes(2).end <= cursors.start && cursors.end <= control.start);
    assert_eq!([cursors.start, control.start, control.end].map(|at| at % 4096), [0; 3]);
    assert!(matches!(config.fit(4096), Err(Error::TooSmall { .. })));
}
