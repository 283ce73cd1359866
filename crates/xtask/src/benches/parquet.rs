//! `convert --to parquet` of the corpus's `xen/large`, or else of the sample. The peer is the way
//! there without it: JSON lines, which DuckDB turns into one of the three tables.

use std::fs;
use std::process::Stdio;

use anyhow::Result;
use xtask::{Bench, Run, Target, command, corpus, hvtrace_release, measure, report, root, scratch};

pub const BENCH: Bench = Bench {
    name: "parquet",
    about: "time, memory and size of Parquet tables",
    needs: &["exports"],
    run,
};

const BY_DUCKDB: &str = "
import duckdb
duckdb.connect(config={'autoinstall_known_extensions': False}).sql('''
    copy (from read_json('lines', format = 'newline_delimited', columns = {time: bigint, cpu: bigint,
        source: varchar, seq: bigint, name: varchar, id: bigint, fields: json}))
    to 'peer.parquet' (compression zstd)''')";

fn run() -> Result<()> {
    let (hvtrace, folder) = (hvtrace_release()?, scratch("bench-parquet")?);
    let sample = root().join("samples/xen/noisy-neighbour.xentrace.zst");
    let input = corpus().map_or(sample, |corpus| corpus.join("xen/large.xentrace.zst"));
    println!("input: {}", input.display());
    let convert = |words: &str| {
        let mut convert = command(&hvtrace);
        convert.current_dir(&folder).stderr(Stdio::null()).arg("convert").args(words.split(' '));
        convert
    };
    convert("--hz 2.6GHz -o in.hvt").arg(input).run()?;
    let ours = measure(&mut convert("in.hvt --to parquet -o tables"))?;
    let lines = measure(&mut convert("in.hvt --to jsonl -o lines"))?;
    let duckdb = measure(command("python3").current_dir(&folder).args(["-c", BY_DUCKDB]))?;
    let peer = Some(("jsonl and DuckDB, events only", lines.cpu + duckdb.cpu));
    report("three tables, CPU time", "s", ours.cpu, peer, Target::None);
    report("memory", "MB", ours.peak_mb, None, Target::AtMost(100.0));
    let size = |name: &str| fs::metadata(folder.join(name)).map(|it| it.len() as f64 / 1e6);
    let peer = Some(("DuckDB's", size("peer.parquet")?));
    report("events.parquet", "MB", size("tables/events.parquet")?, peer, Target::None);
    report("intervals.parquet", "MB", size("tables/intervals.parquet")?, None, Target::None);
    Ok(fs::remove_dir_all(folder)?)
}
