//! QEMU's `-trace` text, as its versions and options write it.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::testing::{assert_survives_hvt, assert_survives_mutation};
use hvtrace_formats::{Input, OpenOptions, open_input};
use hvtrace_model::{DeviceAction, Entry, Trace};

const BODIES: [&str; 9] = [
    "memory_region_ops_read cpu 1 mr 0x5a0 addr 0x2e9 value 0xffffffffffffffff size 1 name 'io'",
    "memory_region_ops_write cpu -1 mr 0x5b0 addr 0x0 value 0x98 size 4 name 'virt.flash0'",
    "memory_region_ops_write cpu 0 mr 0x5c0 addr 0xb8000 value 0x41 size 1",
    "pci_cfg_write ICH9 LPC 00:1f.0 @0x40 <- 0x601",
    "pic_set_irq master 0 irq 6 level 1",
    "virtqueue_fill vq 0x7f00 elem (nil) len 513 idx 0",
    "dma_complete dbs=0x10 ret=-5, cb: 0x20",
    "serial_write write addr 0x01 val 0x02",
    "qemu_system_powerdown_request",
];

fn log(prefix: impl Fn(usize) -> String) -> String {
    BODIES.iter().enumerate().map(|(index, body)| format!("{}{body}\n", prefix(index))).collect()
}

fn with_threads() -> String {
    log(|index| format!("{}@1798171122.{:06}:", 100 + index % 2, 10 * index))
}

fn open(text: &str) -> Trace {
    open_input(&Input::from_bytes("log", text), &OpenOptions::default()).unwrap()
}

fn kinds(trace: &Trace) -> Vec<&'static str> {
    trace.diagnostics.all().iter().map(|it| it.kind).collect()
}

fn operations(trace: &Trace) -> Vec<String> {
    let mut all = Vec::new();
    trace.device_operations(|devices, it| {
        let what = match it.action {
            DeviceAction::Access(it) => {
                format!("{:?} {:#x} {:#x}", it.bus, it.address, it.value.unwrap())
            }
            other => format!("{other:?}"),
        };
        all.push(format!("{} {:?} {what}", devices.name(it.device), it.vcpu));
    });
    all
}

#[test]
fn every_prefix_gives_the_same_operations() {
    let iso = log(|index| format!("2026-12-25T03:58:42.{:06}Z ", 10 * index));
    let forms = [
        (with_threads(), 1_798_171_122_000_000_000, 80_000),
        (iso, 1_798_171_122_000_000_000, 80_000),
        (log(|_| String::new()), 1, 8),
    ];
    for (text, first, duration) in forms {
        let trace = open(&text);
        let expected = [
            "io Some(1) Port 0x2e9 0xff",
            "virt.flash0 None Mmio 0x0 0x98",
            "region 0x5c0 Some(0) Mmio 0xb8000 0x41",
            "ICH9 LPC 00:1f.0 None Config 0x40 0x601",
            "pic None Irq { line: 14, level: High }",
        ];
        assert_eq!(operations(&trace), expected);
        let totals = trace.activities(|_, _, _| {});
        assert_eq!((totals.first(), totals.last()), (Some(first), Some(first + duration)));
        assert_eq!(kinds(&trace).contains(&"no_times"), first == 1);
        assert_survives_hvt(&trace);
    }
}

#[test]
fn other_events_become_pairs_or_text() {
    let trace = open(&with_threads());
    let (schema, mut entries, mut seen) = (&trace.sources()[0].schema, trace.entries(), Vec::new());
    while let Some((_, entry)) = entries.next() {
        let Entry::Event(event) = entry else { continue };
        let fields = schema.get(event.id, 0).unwrap().fields.iter();
        let fields = fields.map(|it| match it.integer(event.payload, false) {
            Some(number) => format!("{}={}", it.name, number as i64),
            None => format!("{}={}", it.name, event.payload.escape_ascii()),
        });
        seen.push(fields.collect::<Vec<_>>().join(" "));
    }
    let expected = [
        "vq=32512 elem=0 len=513 idx=0",
        "dbs=16 ret=-5 cb=32",
        "text=write addr 0x01 val 0x02",
        "",
    ];
    assert_eq!(seen[5..], expected);
}

#[test]
fn warnings_are_skipped_but_a_cut_or_a_new_wording_is_damage() {
    let text = with_threads();
    let warned = open(&format!("qemu-system-x86_64: warning: x\n{text}pl011_read: bad offset\n"));
    assert_eq!((kinds(&warned), operations(&warned).len()), (vec!["other_lines"], 5));

    assert_eq!(operations(&open(&text.replace(' ', "\u{a0}"))), operations(&warned));

    let cut = open(&text[..text.find("<- 0x601").unwrap()]);
    assert_eq!((kinds(&cut), operations(&cut).len()), (vec!["truncated"], 3));
    assert_eq!(kinds(&open(&text[..text.find("01\n").unwrap()])), ["no_line_end"]);

    let changed = open(&text.replace("master 0", "chip 0"));
    assert_eq!((kinds(&changed), operations(&changed).len()), (vec!["unknown_wording"], 4));
}

#[test]
fn mutants_are_survived() {
    assert_survives_mutation("qemu-log", with_threads().as_bytes(), 500);
}
