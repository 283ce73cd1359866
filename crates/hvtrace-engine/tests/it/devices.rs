//! Device meanings, and the joining of transfers.

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{
    Batch, DECLARED, EventType, Field, Kind, Location, Mark, Operation, Place, RegisterPlace,
    Source, TaskKey, Trace, Track,
};

const NAME: u32 = 0;
const END: u32 = 1;
const MAP: u32 = 2;
const READ: u32 = 3;
const DMA: u32 = 4;
const DATA: u32 = 5;

fn source() -> Source {
    let mut source = Source::new("vmm", DECLARED);
    let dma = [
        "device_dma(device = a, address = 0, length = c, write = true)",
        "transfer(id = b, length = c, data = rest)",
    ];
    let meanings: [(u32, &[&str]); 6] = [
        (NAME, &["device(id = a, name = rest)"]),
        (END, &["device_end(id = a)"]),
        (MAP, &["device_map(device = a, region = 1, space = mmio, address = b, length = c)"]),
        (READ, &["device_read(device = a, space = mmio, address = b, size = 1, value = c)"]),
        (DMA, &dma),
        (DATA, &["transfer_data(id = b, offset = c, data = rest)"]),
    ];
    for (id, meanings) in meanings {
        let numbers = [("a", 0), ("b", 8), ("c", 16)];
        let mut fields = numbers.map(|(name, at)| Field::at(name, at, 8, Kind::Hex)).to_vec();
        let kind = if id == NAME { Kind::Text } else { Kind::Bytes };
        fields.push(Field::new("rest", Location::Tail { offset: 24 }, kind));
        let event = EventType::new(id, "event", "devices", fields);
        source.schema.add(meanings.iter().fold(event, |event, text| event.meaning(text)));
    }
    source
}

fn push(batch: &mut Batch, time: u64, id: u32, numbers: [u64; 3], rest: &[u8]) {
    batch.push_copy(time, id, &[numbers.map(u64::to_le_bytes).as_flattened(), rest].concat());
}

fn read(
    mut source: Source,
    rings: u32,
    fill: impl Fn(u32, &mut Batch),
) -> (Vec<(String, Operation)>, Trace) {
    let (interpreters, mut trace) = (source.compile_meanings().unwrap(), Trace::new("test"));
    let source = trace.add_source(source, interpreters);
    for ring in 0..rings {
        trace.add_track(Track::in_memory(source, Place::Ring(ring), |batch| fill(ring, batch)));
    }
    let mut all = Vec::new();
    trace.device_operations(|devices, it| all.push((devices.name(it.device).to_owned(), it)));
    (all, trace)
}

#[test]
fn transfers_of_four_threads_come_back_whole() {
    const PIECE: usize = 8128;
    let sizes = [0, 1, PIECE, PIECE + 1, 16 << 20];
    let pattern: Vec<u8> = (0..251).collect::<Vec<_>>().repeat((17 << 20) / 251);
    let bytes = |ring: u32, size: usize| &pattern[ring as usize..][..size];
    let (all, _) = read(source(), 4, |ring, batch| {
        // Every ring has the same times and ids, so that their records alternate.
        let mut times = 0..;
        for size in sizes {
            let (first, rest) = bytes(ring, size).split_at(size.min(PIECE));
            push(batch, times.next().unwrap(), DMA, [0, 7, size as u64], first);
            for (data, offset) in rest.chunks(PIECE).zip((PIECE as u64..).step_by(PIECE)) {
                push(batch, times.next().unwrap(), DATA, [0, 7, offset], data);
            }
        }
    });
    for ring in 0..4 {
        let own = all.iter().filter(|(_, it)| it.origin.cpu == ring);
        let own: Vec<_> = own.map(|(_, it)| &it.transfer.as_ref().unwrap().data).collect();
        assert!(own == sizes.map(|size| bytes(ring, size)), "ring {ring}");
    }
}

#[test]
fn a_transfer_that_lacks_a_piece_keeps_what_came_before() {
    let (all, trace) = read(source(), 1, |_, batch| {
        push(batch, 1, DMA, [0, 1, 6], b"ab");
        push(batch, 2, DATA, [0, 1, 4], b"ef");
        push(batch, 3, DMA, [0, 2, 4], b"gh");
        batch.push_mark(4, Mark::Writer(TaskKey::thread(9)));
        push(batch, 5, DATA, [0, 2, 2], b"another thread's");
        push(batch, 6, DMA, [0, 3, 3], b"i");
        push(batch, 7, DATA, [0, 3, 1], b"jk and more than was promised");
        push(batch, 8, DMA, [0, 4, u64::MAX], b"l");
    });
    let transfers = all.iter().map(|(_, it)| it.transfer.as_ref().unwrap());
    let seen: Vec<_> =
        transfers.map(|it| (str::from_utf8(&it.data).unwrap(), it.is_cut_short())).collect();
    assert_eq!(seen, [("ab", true), ("gh", true), ("ijk", false), ("l", true)]);
    assert!(trace.diagnostics.all()[0].message.contains("(2 in all)"));
}

#[test]
fn accesses_follow_their_regions_and_a_number_used_again_is_a_new_device() {
    let mut source = source();
    source.declare(r#"device(id = 5, name = "uart")"#).unwrap();
    source
        .declare("device_map(device = 5, region = 1, space = mmio, address = 0x100, length = 8)")
        .unwrap();
    let (all, _) = read(source, 1, |_, batch| {
        push(batch, 1, READ, [5, 0x104, 0], b"");
        push(batch, 2, MAP, [5, 0x200, 8], b"");
        push(batch, 3, READ, [5, 0x104, 0], b"");
        push(batch, 4, READ, [5, 0x207, 0], b"");
        push(batch, 5, READ, [5, 0x208, 0], b"");
        push(batch, 6, END, [5, 0, 0], b"");
        push(batch, 7, NAME, [5, 0, 0], b"disk");
        push(batch, 8, READ, [5, 0x207, 0], b"");
        push(batch, 9, READ, [6, 0x207, 0], b"");
    });
    let reads = all.iter().filter(|(_, it)| it.place != RegisterPlace::default());
    let seen: Vec<_> =
        reads.map(|(name, it)| (name.as_str(), it.device.0, it.place.within)).collect();
    let expected = [
        ("uart", 0, Some((1, 4))),
        ("uart", 0, None),
        ("uart", 0, Some((1, 7))),
        ("uart", 0, None),
        ("disk", 1, None),
        ("device 6", 2, None),
    ];
    assert_eq!(seen, expected);
}
