//! Makes `samples/qnx/control-loop.kev`, which its README describes.

use hvtrace_formats::qnx::Listing;
use hvtrace_formats::testing::{assert_survives_hvt, assert_survives_mutation, exercise, mutate};

use super::builder::Arg::{Double, Text, Word};
use super::builder::{Arg, Kev, READY, RUNNING, id};
use super::{activities, open};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/qnx/control-loop.kev");

/// Pid, tid and priority.
type Thread = (u32, u32, u32);

const IDLE: [Thread; 2] = [(1, 1, 0), (1, 2, 0)];
const CLOCK: Thread = (1, 3, 254);
const CONTROL: Thread = (4101, 1, 30);
const SENSOR: Thread = (4102, 2, 10);
const LOGGER: Thread = (4103, 1, 9);
const UPDATER: Thread = (4104, 1, 20);
const VCPU: Thread = (4105, 3, 15);

const RECEIVE: u32 = id(4, 5);
const REPLY: u32 = id(4, 6);
const NANOSLEEP: u32 = id(4, 12);
const CONDVAR: u32 = id(4, 14);
const INTR: u32 = id(4, 16);

const MSG_SENDV: u32 = id(2, 11);
const MSG_RECEIVEV: u32 = id(2, 14);
const MSG_REPLYV: u32 = id(2, 15);
const MSG_SEND_PULSE: u32 = id(2, 20);
const TIMER_TIMEOUT: u32 = id(2, 75);
const EXIT: u32 = 128;
const WIDE: u32 = 512;

const US: u64 = 1000;
/// The clock's low half wraps in the middle.
const START: u64 = (1 << 32) - 30_000 * US;
const GUEST_CLOCK_OFFSET: u64 = 0u64.wrapping_sub(123_456_789);

#[derive(Default)]
struct Story {
    events: Vec<(u64, u32, u32, Vec<Arg<'static>>)>,
    cpu: u32,
    now: u64,
}

impl Story {
    fn on(&mut self, cpu: u32, now: u64) -> &mut Self {
        (self.cpu, self.now) = (cpu, now);
        self
    }

    fn log(&mut self, id: u32, args: &[Arg<'static>]) -> &mut Self {
        self.events.push((self.now, self.cpu, id, args.into()));
        self.work(US / 2)
    }

    fn work(&mut self, ticks: u64) -> &mut Self {
        self.now += ticks;
        self
    }

    fn state(&mut self, (pid, tid, priority): Thread, state: u32) -> &mut Self {
        self.log(state, &[pid, tid, priority, 2].map(Word))
    }

    fn switch(&mut self, old: Thread, state: u32, new: Thread) -> &mut Self {
        self.state(old, state).state(new, RUNNING)
    }

    fn list(&mut self) {
        self.on(1, START).state(IDLE[1], RUNNING).on(0, START).state(IDLE[0], RUNNING);
        for (thread, process, name, state) in [
            (CLOCK, "/proc/boot/procnto-smp-instr", "clock_cpu_0", INTR),
            (CONTROL, "bin/control", "control", NANOSLEEP),
            (SENSOR, "sbin/sensor-server", "sensor", RECEIVE),
            (LOGGER, "bin/logger", "logger", RECEIVE),
            (UPDATER, "bin/updater", "updater", NANOSLEEP),
            (VCPU, "sbin/qvm", "vcpu0", CONDVAR),
        ] {
            let (pid, tid) = (Word(thread.0), Word(thread.1));
            self.log(id(4, 192), &[Word(u32::from(thread.0 > 1)), pid, Text(process)]);
            self.log(id(4, 24), &[pid, tid]).log(id(4, 320), &[pid, tid, Text(name)]);
            self.state(thread, state);
        }
    }

    fn tick(&mut self, interrupted: Thread, woken: Thread) -> &mut Self {
        self.log(id(3, 7), &[Word(27)]).state(CLOCK, READY).switch(interrupted, READY, CLOCK);
        self.work(2 * US).state(woken, READY).switch(CLOCK, INTR, woken)
    }

    fn control(&mut self, round: u64) {
        let (message, rcvid) = ([0x101, 0, 16].map(Word), Word(7));
        self.tick(IDLE[0], CONTROL).log(TIMER_TIMEOUT | EXIT, &[Word(0)]);
        self.log(id(6, 1), &[Text("cycle begins")]).work(20 * US);
        self.log(MSG_SENDV | WIDE, &[&[Word(3), Double(1), Double(1)], &message[..]].concat());
        self.log(id(7, 0), &[rcvid, Word(SENSOR.0)]).switch(CONTROL, REPLY, SENSOR);
        self.log(id(7, 2), &[rcvid, Word(SENSOR.0)]).log(MSG_RECEIVEV | EXIT, &[rcvid, message[0]]);
        self.work((100 + round * 37 % 50) * US);
        if round == 25 {
            self.tick(SENSOR, UPDATER).work(8000 * US).switch(UPDATER, NANOSLEEP, SENSOR);
        }
        self.log(MSG_REPLYV, &[rcvid, Word(0)]).log(id(7, 10), &[Word(CONTROL.1), Word(CONTROL.0)]);
        self.state(CONTROL, READY).log(MSG_REPLYV | EXIT, &[Word(0)]);
        self.log(MSG_RECEIVEV, &[Word(1), Word(1)]).switch(SENSOR, RECEIVE, CONTROL);
        self.log(MSG_SENDV | EXIT, &[Word(0), Word(0x2a)]).work(200 * US);
        let reports = round % 4 == 3;
        if reports {
            self.log(MSG_SEND_PULSE, &[Word(4), Word(1)]).state(LOGGER, READY);
            self.log(id(7, 1), &[Word(9), Word(LOGGER.0)]).log(MSG_SEND_PULSE | EXIT, &[Word(0)]);
        }
        self.log(TIMER_TIMEOUT, &[Word(1 << 12), Word(0)]).switch(CONTROL, NANOSLEEP, IDLE[0]);
        if reports {
            let cpu = (round / 4 % 2) as usize;
            self.on(cpu as u32, self.now + 5 * US).switch(IDLE[cpu], READY, LOGGER);
            self.log(id(7, 3), &[Word(9), Word(LOGGER.0)]).log(MSG_RECEIVEV | EXIT, &[Word(0)]);
            self.work(150 * US).log(MSG_RECEIVEV, &[Word(1), Word(1)]);
            self.switch(LOGGER, RECEIVE, IDLE[cpu]);
        }
    }

    /// A device access, and then a wait for an interrupt.
    fn guest(&mut self) {
        self.state(VCPU, READY).switch(IDLE[1], READY, VCPU);
        for (class, pc, runs) in [(0x24, 0x8008_1000, 500 * US), (0x01, 0x8008_2000, 300 * US)] {
            let entry = self.log(id(10, 0), &[Double(pc - 0x40)]).now;
            let times =
                [entry, entry + runs].map(|host| Double(host.wrapping_add(GUEST_CLOCK_OFFSET)));
            self.work(runs + US).log(id(10, 7), &times);
            let rest = [GUEST_CLOCK_OFFSET, pc, 0].map(Double);
            self.log(id(10, 1), &[&[Word(0), Word(class << 26 | 1 << 25)], &rest[..]].concat());
            self.work(6 * US);
        }
        self.switch(VCPU, CONDVAR, IDLE[1]);
    }
}

pub fn build(kev: &mut Kev) -> Vec<u8> {
    let mut story = Story::default();
    story.list();
    for round in 0..40 {
        let begins = START + 100 * US + 2000 * US * (round + 4 * u64::from(round > 25));
        story.on(0, begins).control(round);
        story.on(1, begins + 800 * US).guest();
    }
    story.events.sort_by_key(|event| event.0);
    story.events.iter().for_each(|(time, cpu, id, args)| _ = kev.event(*cpu, *time, *id, args));
    kev.finish()
}

#[test]
fn the_committed_sample_is_this_one() {
    let built = build(&mut Kev::new(8, 2));
    if std::env::var_os("HVTRACE_OVERWRITE").is_some() {
        std::fs::write(PATH, &built).unwrap();
    }
    assert!(std::fs::read(PATH).unwrap() == built, "set HVTRACE_OVERWRITE=1 to renew it");
}

#[test]
fn release_byte_order_and_buffer_size_change_no_meaning() {
    let expected = activities(&open(&build(&mut Kev::new(8, 2))));
    assert!(expected.len() > 2000);
    for (release, big_endian, capacity) in
        [(6, false, 714), (6, true, 5), (7, false, 90), (8, true, 5)]
    {
        let mut kev = Kev::new(release, 2);
        (kev.big_endian, kev.capacity) = (big_endian, capacity);
        let trace = open(&build(&mut kev));
        assert!(activities(&trace) == expected, "{release}, {big_endian}, {capacity}");
        assert_eq!(trace.diagnostics.all(), []);
        assert_survives_hvt(&trace);
    }
}

#[test]
fn mutants_are_read_or_refused() {
    for release in [6, 8] {
        let mut kev = Kev::new(release, 2);
        kev.capacity = 40;
        let start = &build(&mut kev)[..6000];
        assert_survives_mutation("kev", start, 60);
        for trace in (0..20).filter_map(|seed| exercise("kev", &mutate(start, seed))) {
            Listing::default().write(&trace, std::io::sink()).unwrap();
        }
    }
}
