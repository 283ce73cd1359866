//! Stores 16-byte events as a recorder does, for `xtask bench hvt`, and prints how many.
//!
//! Usage: `write_speed FILE none|lz4|zstd`. The events are Xen records with a jittering time stamp
//! and one word of which half is noise, in 4 KiB chunks from four CPUs. Frames are compressed
//! apart, so repeating the same 4 MiB of them helps no codec.

use std::error::Error;
use std::fs::File;

use hvtrace_formats::hvt::Writer;
use hvtrace_formats::testing::Random;
use hvtrace_model::{Place, Source};

const EVENTS_A_ROUND: usize = 1 << 18;
const ROUNDS: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, codec] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: write_speed FILE none|lz4|zstd".into());
    };
    let (mut random, mut time) = (Random(1), 1u64 << 40);
    let record = |_| {
        time += 100 + random.below(64) as u64;
        let (header, word) = (0x9002_8001 + random.below(4) as u32, random.below(1 << 16) as u32);
        [header, time as u32, (time >> 32) as u32, word]
    };
    let events: Vec<u8> = (0..EVENTS_A_ROUND).flat_map(record).flat_map(u32::to_le_bytes).collect();

    let mut writer = Writer::new(File::create(path)?, codec.parse()?)?;
    let source = writer.add_source(&Source::new("bench", "xen"))?;
    let tracks = (0..4).map(|cpu| writer.add_track(source, Place::Cpu(cpu), "xen"));
    let tracks = tracks.collect::<Result<Vec<_>, _>>()?;
    for _ in 0..ROUNDS {
        for (chunk, &track) in events.chunks(4096).zip(tracks.iter().cycle()) {
            writer.chunk(track, time, chunk)?;
        }
    }
    writer.finish()?;
    println!("{}", EVENTS_A_ROUND * ROUNDS);
    Ok(())
}
