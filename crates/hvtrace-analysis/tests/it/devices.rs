//! The device analysis on scripted accesses, and register names.

use hvtrace_analysis::devices::{Options, RegisterNames, Report, analyse};
use hvtrace_model::{
    Batch, Bus, DECLARED, EventType, Field, Kind, Place, RegisterPlace, Selector, Source, Trace,
    Track,
};

const READ: u32 = 0;
const WRITE: u32 = 1;
const WIDE_READ: u32 = 2;
const IRQ: u32 = 3;
const DMA: u32 = 4;
const LOSS: u32 = 5;

/// Each step is an event, its address or line, its value or level, and its duration. They are
/// 100 ticks apart, at 1 kHz.
fn report(steps: &[(u32, u64, u64, u64)]) -> Report {
    let access = |name, size| {
        format!(
            "device_{name}(device = uart, space = port, address = a, size = {size}, value = b, duration = c)"
        )
    };
    let meanings = [
        access("read", 1),
        access("write", 1),
        access("read", 4),
        "device_irq(device = uart, line = a, level = b)".into(),
        "device_dma(device = uart, address = a, length = b, write = c)".into(),
    ];
    let mut source = Source::new("vmm", DECLARED);
    source.clock.hz = Some(1000);
    for (id, meaning) in (0..).zip(meanings) {
        let fields =
            [("a", 0), ("b", 8), ("c", 16)].map(|(name, at)| Field::at(name, at, 8, Kind::Hex));
        source.schema.add(EventType::new(id, "event", "devices", fields.into()).meaning(&meaning));
    }
    let (interpreters, mut trace) = (source.compile_meanings().unwrap(), Trace::new("test"));
    let source = trace.add_source(source, interpreters);
    trace.add_track(Track::in_memory(source, Place::Ring(0), |batch: &mut Batch| {
        for (&(id, a, b, c), time) in steps.iter().zip((1000..).step_by(100)) {
            match id {
                LOSS => batch.push_loss(None, time, Some(1)),
                _ => batch.push_copy(time, id, [a, b, c].map(u64::to_le_bytes).as_flattened()),
            }
        }
    }));
    analyse(&trace, &Selector::default(), &Options::default())
}

/// The address, period, loops, accesses, and first and last value of each row.
fn loops(steps: &[(u32, u64, u64, u64)]) -> Vec<(u64, usize, u64, u64, u64, u64)> {
    let rows = report(steps).devices.remove(0).polling.into_iter();
    rows.map(|it| {
        (
            it.register.address.unwrap(),
            it.period,
            it.loops,
            it.accesses,
            it.first_value,
            it.last_value,
        )
    })
    .collect()
}

#[test]
fn registers_widths_handling_and_dma_add_up() {
    let steps = [
        (WRITE, 1, 7, 10),
        (READ, 2, 0, 20),
        (WIDE_READ, 2, 0, 30),
        (READ, 2, 1, 0),
        (DMA, 0, 512, 1),
        (DMA, 0, 64, 1),
        (DMA, 0, 8, 0),
    ];
    let device = report(&steps).devices.remove(0);
    assert_eq!((device.name.as_str(), device.reads, device.writes), ("uart", 3, 1));
    assert_eq!((device.handling.count, device.handling.total, device.handling.p50), (3, 60, 20));
    assert_eq!(
        device.widths.iter().map(|it| (it.bytes, it.count)).collect::<Vec<_>>(),
        [(1, 3), (4, 1)]
    );
    let hot = &device.registers[0];
    assert_eq!(
        (hot.address, hot.reads, &hot.widths[..], hot.total, hot.max),
        (Some(2), 3, &[1, 4][..], 50, 30)
    );
    assert_eq!(
        (device.dma_write.bytes, device.dma_write.largest, device.dma_read.transfers),
        (576, 512, 1)
    );
}

#[test]
fn a_wait_is_one_line_however_it_is_written() {
    let wait = |times| {
        [vec![(READ, 5, 0x80, 0); times], vec![(READ, 5, 0x50, 0), (WRITE, 0, 1, 0)]].concat()
    };
    assert_eq!(loops(&[wait(100), wait(3), wait(4)].concat()), [(5, 1, 2, 106, 0x80, 0x50)]);
    let row =
        report(&[vec![(WRITE, 0, 1, 0)], wait(10)].concat()).devices.remove(0).polling.remove(0);
    assert_eq!((row.longest_start, row.longest_duration), (1100, 1000));

    let indexed = [(WRITE, 0x70, 0xa, 0), (READ, 0x71, 0xa6, 0)].repeat(9);
    let done = [(WRITE, 0x70, 0xa, 0), (READ, 0x71, 0x26, 0)];
    assert_eq!(loops(&[&indexed[..], &done].concat()), [(0x71, 2, 1, 20, 0xa6, 0x26)]);

    let timer: Vec<_> = (0..50).map(|n| (WIDE_READ, 8, 1000 + 7 * n, 0)).collect();
    assert_eq!(loops(&timer), [(8, 1, 1, 50, 1000, 1343)]);
    let with_timeout: Vec<_> = timer.iter().flat_map(|&tick| [tick, (READ, 5, 1, 0)]).collect();
    assert_eq!(loops(&with_timeout), [(5, 2, 1, 100, 1, 1)]);
}

#[test]
fn work_that_repeats_is_no_wait() {
    let fifo: Vec<_> = (b'a'..=b'z').chain([0; 20]).map(|byte| (READ, 0, byte.into(), 0)).collect();
    let output: Vec<_> =
        (0..20).flat_map(|byte| [(READ, 5, 0x60, 0), (WRITE, 0, byte / 10, 0)]).collect();
    let handler = [(IRQ, 4, 3, 0), (READ, 2, 1, 0), (READ, 3, 1, 0)].repeat(20);
    let lossy = [(READ, 5, 0, 0), (READ, 5, 0, 0), (LOSS, 0, 0, 0)].repeat(20);
    for steps in [fifo, output, handler, lossy, vec![(WRITE, 0, 0, 0); 20]] {
        assert_eq!(loops(&steps), []);
    }
}

#[test]
fn an_interrupt_is_an_edge_and_is_answered_by_an_access_that_begins_after_it() {
    let steps = [
        (IRQ, 4, 1, 0),
        // It began before the interrupt, and so caused it.
        (WRITE, 0, 0, 150),
        (IRQ, 4, 1, 0),
        (READ, 2, 0, 40),
        (IRQ, 4, 0, 0),
        (IRQ, 4, 1, 0),
        (LOSS, 0, 0, 0),
        (READ, 2, 0, 0),
        (IRQ, 4, 3, 0),
        (IRQ, 4, 3, 0),
        (READ, 2, 0, 0),
    ];
    let report = report(&steps);
    let row = &report.devices[0].interrupts[0];
    assert_eq!((row.line, row.count, row.per_second, report.gaps), (Some(4), 4, Some(4.0), 1));
    assert_eq!((row.to_next_access.count, row.to_next_access.total), (2, 260 + 200));
}

const SVD: &str = r#"<device><size>32</size><peripherals>
  <peripheral derivedFrom="UART0"><name>UART1</name><baseAddress>0x2000</baseAddress></peripheral>
  <peripheral><name>UART0</name><baseAddress>4096</baseAddress><size>8</size><registers>
    <register><name>RBR</name><addressOffset>0</addressOffset><access>read-only</access></register>
    <register><name>THR</name><addressOffset>0</addressOffset><access>write-only</access></register>
    <register><name>CTRL</name><addressOffset>#100</addressOffset><size>0x20</size><fields>
      <field><name>MODE</name><lsb>1</lsb><msb>2</msb></field>
      <field><name>ON</name><bitOffset>0</bitOffset><bitWidth>1</bitWidth></field>
      <field><name>CH%s</name><dim>2</dim><dimIncrement>4</dimIncrement><dimIndex>A-B</dimIndex><bitRange>[11:8]</bitRange></field>
    </fields></register>
    <cluster><name>Q[%s]</name><dim>3</dim><dimIncrement>0x10</dimIncrement><addressOffset>0x100</addressOffset>
      <register derivedFrom="UART0.CTRL"><name>%s_CTRL</name><dim>2</dim><dimIncrement>4</dimIncrement><dimIndex>RX, TX</dimIndex><addressOffset>8</addressOffset></register>
    </cluster>
  </registers></peripheral>
</peripherals></device>"#;

#[test]
fn svd_arrays_clusters_and_inheritance_give_names() {
    let mut names = RegisterNames::default();
    names.add_svd(SVD).unwrap();
    let at = |address, write| {
        names.find("any", Bus::Mmio, RegisterPlace { address: Some(address), within: None }, write)
    };
    let name = |address, write| at(address, write).map(|it| it.name()).unwrap_or_default();
    let asked = [
        (0x1000, false),
        (0x1000, true),
        (0x1001, true),
        (0x2005, true),
        (0x212c, true),
        (0x2138, true),
    ];
    let expected = ["UART0.RBR", "UART0.THR", "", "UART1.CTRL+1", "UART1.Q[2].TX_CTRL", ""];
    assert_eq!(asked.map(|(address, write)| name(address, write)), expected);
    assert_eq!(at(0x212c, true).unwrap().fields(0xc005), "ON MODE=2 CHB=0xc");
    assert_eq!(at(0x2005, true).unwrap().fields(0x03), "CHA=3");

    let moved = RegisterPlace { address: Some(0xfe00_0004), within: Some((0, 4)) };
    assert_eq!(names.find("uart1", Bus::Mmio, moved, true).unwrap().name(), "UART1.CTRL");
}

#[test]
fn a_bad_svd_file_is_refused_with_its_line() {
    let cases = [
        (SVD.replace("4096", "lots"), "line 3: in <peripheral>"),
        (SVD.replace("<msb>2", "<msb>two"), "line 7: in <field>"),
        (SVD.replace("derivedFrom=\"UART0\"", "derivedFrom=\"UART9\""), "UART1: derivedFrom"),
        (SVD.replace("<peripheral>", "<peripheral derivedFrom=\"UART1\">"), "goes in a circle"),
        (
            SVD.replace("<cluster>", "<cluster derivedFrom=\"UART0\">"),
            "derived from one that holds it",
        ),
        (SVD.replace("<dim>3<", "<dim>4000000000<"), "the limit is"),
        (SVD.replace("A-B", "0-4000000000"), "the limit is"),
        ("<a b='/>'>".repeat(100_000), "nest over"),
        (format!("$ cat\n\n{}", SVD.replace("4096", "lots")), "lines count from line 3"),
        ("<html/>".into(), "no SVD file"),
        (SVD[..200].into(), "not XML"),
    ];
    for (text, cause) in cases {
        let error = RegisterNames::default().add_svd(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
