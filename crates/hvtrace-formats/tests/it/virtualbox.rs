//! VirtualBox logs that no sample shows: other hosts, each quirk, and damage.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::testing::{assert_survives_hvt, assert_survives_mutation, entries_of};
use hvtrace_formats::{Input, OpenOptions, open_input, virtualbox};
use hvtrace_model::{DeviceAction, Entry, Level, Operation, Trace};

/// Writes a log as the host of one byte order and word size would.
struct Log {
    bytes: Vec<u8>,
    big_endian: bool,
    word: usize,
    /// Each descriptor's id, and the type of each of its items.
    declared: Vec<(&'static str, Vec<u32>)>,
    seq: u64,
}

enum Item<'a> {
    N(u64),
    Raw(&'a [u8]),
}
use Item::{N, Raw};

const U16: u32 = 4;
const U32: u32 = 6;
const I32: u32 = 7;
const U64: u32 = 8;
const RAW: u32 = 12;

impl Log {
    fn new(big_endian: bool, word: usize) -> Self {
        let mut log =
            Self { bytes: b"GOLECART".into(), big_endian, word, declared: vec![], seq: 0 };
        log.numbers(4, &[0xdead_c0de, 1, 0, 3]);
        log.bytes.extend([word as u8; 2]);
        log.bytes.resize(64, 0);
        log.bytes.extend(b"7.2");
        log
    }

    fn numbers(&mut self, size: usize, numbers: &[u64]) {
        for number in numbers {
            let (big, little) = (number.to_be_bytes(), number.to_le_bytes());
            self.bytes.extend(if self.big_endian { &big[8 - size..] } else { &little[..size] });
        }
    }

    fn declare(&mut self, id: &'static str, items: &[(&str, u32)]) {
        self.bytes.extend(b"\0CSEDTVE");
        self.numbers(
            4,
            &[self.declared.len() as u64, 4, id.len() as u64, 0, items.len() as u64, 0],
        );
        self.bytes.extend(id.bytes());
        for &(name, code) in items {
            self.bytes.extend(b"CSEDMETI");
            self.numbers(4, &[name.len() as u64, 0, code.into(), 0, 0, 0]);
            self.bytes.extend(name.bytes());
        }
        self.declared.push((id, items.iter().map(|item| item.1).collect()));
    }

    fn event(&mut self, id: &str, group: u64, items: &[Item<'_>]) {
        let number = self.declared.iter().position(|it| it.0 == id).unwrap();
        let size = |(item, code): (&Item<'_>, &u32)| match item {
            Raw(bytes) => bytes.len(),
            N(_) => [0, 1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 0, self.word, self.word][*code as usize],
        };
        let sizes: Vec<_> = items.iter().zip(&self.declared[number].1).map(size).collect();
        let raw = items.iter().zip(&sizes).filter(|it| matches!(it.0, Raw(_)));
        let raw: Vec<_> = raw.map(|it| *it.1 as u64).collect();
        self.seq += 1;
        self.bytes.extend(b"\0RKRMTVE");
        self.numbers(8, &[self.seq, 1000 * self.seq, group, 0]);
        self.numbers(4, &[sizes.iter().sum::<usize>() as u64, raw.len() as u64, 0, number as u64]);
        self.bytes.extend(b"hostaddr");
        self.numbers(self.word, &raw);
        for (item, size) in items.iter().zip(sizes) {
            match item {
                N(number) => self.numbers(size, &[*number]),
                Raw(bytes) => self.bytes.extend(*bytes),
            }
        }
    }
}

fn open(bytes: &[u8]) -> Trace {
    open_input(&Input::from_bytes("log", bytes), &OpenOptions::default()).unwrap()
}

fn rewritten(trace: &Trace) -> Vec<u8> {
    let mut bytes = Vec::new();
    virtualbox::write(trace, &mut bytes, |_, _| true).unwrap();
    bytes
}

fn fields(trace: &Trace) -> Vec<String> {
    let (schema, mut entries, mut all) = (&trace.sources()[0].schema, trace.entries(), Vec::new());
    while let Some((_, entry)) = entries.next() {
        let Entry::Event(event) = entry else { continue };
        for field in &schema.get(event.id, 0).unwrap().fields {
            all.push(format!(
                "{} {:?}",
                field.name,
                field.read(event.payload, schema.big_endian).unwrap()
            ));
        }
    }
    all
}

fn operations(trace: &Trace) -> Vec<Operation> {
    let mut all = Vec::new();
    trace.device_operations(|_, operation| all.push(operation));
    all
}

fn devices(big_endian: bool, word: usize) -> Log {
    let mut log = Log::new(big_endian, word);
    let create = [("hIoPorts", U64), ("cPorts", U16), ("fIomFlags", U32), ("iPciRegion", U32)];
    log.declare("Dev.IoPortCreate", &create);
    log.declare("Dev.IoPortMap", &[("hIoPorts", U64), ("IoPortBase", U16)]);
    log.declare(
        "Dev.IoPortRead",
        &[("hIoPorts", U64), ("offPort", U16), ("cbXfer", U64), ("u32Val", U32)],
    );
    log.declare(
        "Dev.MmioRead",
        &[("hMmioRegion", U64), ("offMmio", U64), ("cbXfer", U64), ("u64Val", U64)],
    );
    log.declare("Dev.Irq", &[("iIrq", I32), ("fIrqLvl", I32)]);
    for (group, handle, flags, base, offset) in [(0, 1, 0, 0x3f8, 5), (3, 2, 1, 0x1f0, 0x1f7)] {
        log.event("Dev.IoPortCreate", group, &[N(handle), N(8), N(flags), N(0xffff_ffff)]);
        log.event("Dev.IoPortMap", group + 1, &[N(handle), N(base)]);
        log.event("Dev.IoPortRead", group + 2, &[N(handle), N(offset), N(1), N(0xffff_ff60)]);
    }
    log.event("Dev.MmioRead", 6, &[N(1), N(0x10), N(16), N(0xbad)]);
    log.event("Dev.Irq", 7, &[N(4), N(3)]);
    log.event("Dev.Irq", 8, &[N(0xfee0_1004), N(0x4041)]);
    log.declare("Dev.GCPhysRead", &[("GCPhys", U64), ("cbXfer", U64)]);
    log.declare("Dev.RwData", &[("abData", RAW)]);
    (9..13).for_each(|group| log.event("Dev.GCPhysRead", group, &[N(group), N(3)]));
    for (group, data) in [(11, "two"), (9, "one"), (12, "")] {
        log.event("Dev.RwData", group, &[Raw(data.as_bytes())]);
    }
    log
}

#[test]
fn every_host_gives_the_same_items() {
    for (big_endian, word) in [(false, 8), (false, 4), (true, 8), (true, 4)] {
        let mut log = Log::new(big_endian, word);
        log.declare(
            "Any",
            &[("a", RAW), ("flags", 5), ("b", RAW), ("f", 10), ("p", 13), ("n", 14)],
        );
        log.event(
            "Any",
            7,
            &[Raw(b"\x01"), N(0xfffe), Raw(b""), N(1.5f32.to_bits().into()), N(0x1234), N(9)],
        );
        let trace = open(&log.bytes);
        let expected = [
            "a Bytes([1])",
            "flags Signed(-2)",
            "b Bytes([])",
            "f Float(1.5)",
            "p Hex(4660)",
            "n Unsigned(9)",
            "group Unsigned(7)",
            "parent Unsigned(0)",
            "flags_8 Unsigned(0)",
        ];
        assert_eq!(fields(&trace), expected);
        assert_eq!(fields(&open(&rewritten(&trace))), expected);
        assert_survives_hvt(&trace);
    }
}

#[test]
fn the_tracers_quirks_are_undone() {
    for (big_endian, word) in [(false, 8), (true, 4)] {
        let trace = open(&devices(big_endian, word).bytes);
        let all = operations(&trace);
        let accesses = all.iter().filter_map(|it| match it.action {
            DeviceAction::Access(access) => Some((it.place.address, it.place.within, access.value)),
            _ => None,
        });
        // Port handle 1 is mapped, but MMIO handle 1 is another region.
        let expected = [
            (Some(0x3fd), Some((1, 5)), Some(0x60)),
            (Some(0x1f7), Some((2, 7)), Some(0x60)),
            (None, Some((1, 0x10)), None),
        ];
        assert_eq!(accesses.collect::<Vec<_>>(), expected);
        assert_eq!(all[7].action, DeviceAction::Irq { line: 4, level: Level::Pulse });
        assert_eq!(all[8].action, DeviceAction::Msi { address: 0xfee0_1004, value: 0x4041 });
        let transfers = all[9..].iter().map(|it| (it.seq, it.transfer.as_ref().unwrap()));
        let transfers: Vec<_> =
            transfers.map(|(seq, it)| (seq, &it.data[..], it.is_cut_short())).collect();
        assert_eq!(
            transfers,
            [(12, &b"two"[..], false), (10, b"one", false), (13, b"", true), (11, b"", true)]
        );
        assert_eq!(trace.diagnostics.all(), []);
        assert_survives_hvt(&trace);
    }
}

#[test]
fn a_copy_differs_only_in_lacking_the_hosts_memory() {
    let mut bytes = devices(false, 8).bytes;
    let copy = rewritten(&open(&bytes));
    while let Some(at) = bytes.windows(8).position(|it| it == b"hostaddr") {
        bytes[at..at + 8].fill(0);
    }
    assert!(copy == bytes);
}

#[test]
fn a_ring_id_that_falls_is_a_loss_and_no_damage() {
    let mut log = devices(false, 8);
    log.event("Dev.Irq", 2, &[N(4), N(0)]);
    let trace = open(&log.bytes);
    assert_eq!(trace.activities(|_, _, _| {}).sum(|tally| tally.unsized_losses), 1);
    assert!(trace.diagnostics.all()[0].message.contains("as event 17 first shows"));
    assert!(!trace.diagnostics.is_damaged());
}

#[test]
fn damage_costs_only_its_own_record_and_a_copy_remembers_it() {
    let whole = devices(false, 8).bytes;
    let starts: Vec<_> =
        (0..whole.len()).filter(|&at| whole[at..].starts_with(b"\0RKRMTVE")).collect();
    for (field, byte) in [(1, b'x'), (40, 0xff), (43, 0x7f), (44, 1), (52, 99)] {
        let mut bytes = whole.clone();
        bytes[starts[7] + field] = byte;
        let trace = open(&bytes);
        let totals = trace.activities(|_, _, _| {});
        assert_eq!((totals.events(), totals.lost()), (15, 1), "offset {field}");
        assert!(trace.diagnostics.all()[0].message.starts_with(&format!("offset {}: ", starts[7])));
        assert_eq!(open(&rewritten(&trace)).activities(|_, _, _| {}).lost(), 1);
    }
    for end in starts[15] + 1..whole.len() {
        let trace = open(&whole[..end]);
        assert_eq!(entries_of(&trace.tracks()[0]).len(), 15);
        assert!(trace.diagnostics.is_truncated());
    }
    let twice = open(&whole.repeat(2));
    assert_eq!(entries_of(&twice.tracks()[0]).len(), 16);
    assert!(twice.diagnostics.all()[0].message.contains("another log starts"));
}

#[test]
fn what_virtualbox_could_not_read_is_not_written() {
    let mut log = Log::new(false, 8);
    log.declare("Many", &[("item", U16); 128]);
    let error = virtualbox::write(&open(&log.bytes), &mut Vec::new(), |_, _| true).unwrap_err();
    assert!(error.to_string().contains("under 128 items"), "{error}");
}

#[test]
fn mutants_are_survived() {
    assert_survives_mutation("virtualbox", &devices(false, 8).bytes, 500);
    assert_survives_mutation("virtualbox", &devices(true, 4).bytes, 200);
}
