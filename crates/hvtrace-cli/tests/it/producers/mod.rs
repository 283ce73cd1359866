//! Small hypervisors and boards: what their pools hold, and the mistakes in them.

mod clocks;
mod live;
mod meanings;
mod partitions;
mod scattered;

use std::fs::File;
use std::path::PathBuf;

use hvtrace::{Config, Geometry, Owner, Pool, Region, Writer};
use memmap2::MmapRaw;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, command};

const CASES: &str = "samples/cases/producers";

const SCHEMA: &str = "group 0 sched
group 1 other
event 1 enter sched
field vm u32
means guest_entry(vm = vm)
event 2 leave sched
field why hex32
means guest_exit(reason = why)
event 3 create sched
field vm u32
field name str 8
means vm(id = vm, name = name)
event 4 step other
field n u32
field data bytes 40
";
const ENTER: u16 = 1;
const LEAVE: u16 = 2;
const CREATE: u16 = 3;
const STEP: u16 = 4;

/// A pool in a file, as an emulator's memory would hold it, with a writer for each CPU.
struct Board {
    folder: TempDir,
    path: PathBuf,
    pool: Pool<'static>,
    cpus: Vec<Writer<'static>>,
}

impl Board {
    fn new(cpus: u32, schema: &str, adjust: impl FnOnce(&mut Config<'static, '_>)) -> Self {
        let geometry = Geometry { rings: cpus, chunks: 8, chunk_bytes: 4096 };
        let parts = [schema];
        let mut config = Config::new("board", &parts, geometry, &|| 100);
        config.hz = 1_000_000;
        adjust(&mut config);

        let folder = TempDir::new().unwrap();
        let path = folder.path().join("memory");
        let file = File::create_new(&path).unwrap();
        file.set_len(config.layout().unwrap().bytes() as u64).unwrap();
        let mapping = Box::leak(Box::new(MmapRaw::map_raw(&file).unwrap()));
        // SAFETY: the mapping is aligned, is never unmapped, and is used for nothing else.
        let region = unsafe { Region::from_raw(mapping.as_mut_ptr(), mapping.len()) };
        let mut pool = Pool::create(region, &config).unwrap();
        let cpus = (0..cpus).map(|cpu| pool.writer(Owner::cpu(cpu, 0)).unwrap()).collect();
        Self { folder, path, pool, cpus }
    }

    fn log(&self, cpu: usize, time: u64, id: u16, value: u32) {
        self.cpus[cpu].write(id, || time, [value], []);
    }

    /// Logs a numbered event whose size varies.
    fn step(&self, cpu: usize, time: u64, n: u32) {
        self.cpus[cpu].write(STEP, || time, [n], [&[0xab; 40][..n as usize % 41]]);
    }

    /// Runs the binary in the board's folder, where the pool is the file `memory`.
    fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(command().current_dir(&self.folder).args(arguments.split(' ')))
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), contents).unwrap();
    }

    fn events(&self, file: &str) -> Vec<Value> {
        let lines = self.run(&format!("print --json {file}")).text();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
