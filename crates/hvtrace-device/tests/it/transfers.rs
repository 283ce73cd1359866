use std::sync::Barrier;

use hvtrace_device::{Dma, RECORD_DATA_BYTES as RECORD};
use hvtrace_engine::InTimeOrder;

use crate::support::{Bench, each_transfer, noise};

const MIB: usize = 1 << 20;

#[test]
fn transfers_of_0_bytes_to_16_mib_from_four_threads_come_back_whole() {
    let sizes =
        [0, 1, 3, 16, RECORD - 1, RECORD, RECORD + 1, 2 * RECORD, 65_536, MIB + 5, 16 * MIB, 7];
    let (data, start) = (noise(16 * MIB + 4096), Barrier::new(4));
    let trace = Bench::new().record(|tracer| {
        let disk = tracer.device("disk").unwrap();
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let (disk, data, start) = (&disk, &data, &start);
                scope.spawn(move || {
                    tracer.set_vcpu(Some(thread as u16));
                    start.wait();
                    for (index, size) in sizes.into_iter().enumerate() {
                        // Each transfer's address is also where its data starts.
                        let at = thread * 100 + index;
                        let copy = |offset: usize, buffer: &mut [u8]| {
                            buffer.copy_from_slice(&data[at + offset..][..buffer.len()]);
                            true
                        };
                        match thread {
                            0 => disk.memory_read(at as u64, &data[at..][..size]),
                            1 => disk.memory_fetched(Dma::Read, at as u64, size, copy),
                            _ => disk.memory_write(at as u64, &data[at..][..size]),
                        }
                    }
                    start.wait();
                });
            }
        });
    });
    let mut seen = Vec::new();
    each_transfer(&trace, |moved| {
        let at = moved.address as usize;
        assert_eq!(moved.length as usize, sizes[at % 100]);
        assert!(
            moved.transfer.data == data[at..][..sizes[at % 100]],
            "the transfer at {at} differs"
        );
        seen.push(at);
    });
    seen.sort();
    let all = (0..4).flat_map(|thread| (0..sizes.len()).map(move |index| thread * 100 + index));
    assert_eq!(seen, all.collect::<Vec<_>>());
}

#[test]
fn string_io_is_chained_too() {
    let data = noise(128 << 10);
    let trace = Bench::new().record(|tracer| {
        let ide = tracer.device("ide").unwrap();
        ide.begin().port_read_string(0x1f0, 2, 65_536, &data);
        ide.begin().port_write_string(0x1f0, 4, 1, &data);
    });
    let mut joined = Vec::new();
    trace.device_operations(|_, operation| joined.extend(operation.transfer.map(|it| it.data)));
    assert!(joined == [data.clone(), data]);
}

#[test]
fn a_cap_keeps_the_first_bytes_and_the_true_length() {
    let (mut bench, data) = (Bench::new(), noise(MIB));
    bench.options.data_cap = 10;
    let trace = bench.record(|tracer| {
        let disk = tracer.device("disk").unwrap();
        disk.memory_write(0, &data);
        for cap in [0, RECORD + 1, usize::MAX] {
            disk.set_data_cap(cap);
            disk.memory_write(0, &data);
        }
        disk.memory_extent(Dma::Write, 0, MIB);
        disk.memory_fetched(Dma::Write, 0, MIB, |_, _| false);
    });
    let mut kept = Vec::new();
    each_transfer(&trace, |moved| {
        assert!(moved.length == MIB as u64 && !moved.transfer.is_cut_short());
        assert!(data.starts_with(&moved.transfer.data));
        kept.push(moved.transfer.data.len());
    });
    assert_eq!(kept, [10, 0, RECORD + 1, MIB, 0, 0]);
}
