//! The traces that are measured. They are streamed, so that this process stays small.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::Result;
use xtask::{Run, command, corpus};

const WINDOW: u32 = 0x1f003;

/// Writes 100 MB of real records, and says where they are from.
pub fn large(to: &Path) -> Result<&'static str> {
    let unpack =
        |from: &Path, to: &Path| command("zstd").arg("-qdf").arg(from).arg("-o").arg(to).run();
    if let Some(corpus) = corpus() {
        unpack(&corpus.join("xen/large.xentrace.zst"), to)?;
        return Ok("the corpus's xen/large");
    }
    let sample = to.with_extension("sample");
    unpack("samples/xen/noisy-neighbour.xentrace.zst".as_ref(), &sample)?;
    repeat(&sample, 100_000_000 / fs::metadata(&sample)?.len(), to)?;
    Ok("the sample, repeated")
}

/// Writes `copies` of a trace, each after the one before.
pub fn repeat(from: &Path, copies: u64, to: &Path) -> Result<()> {
    let (mut out, mut window) = (BufWriter::new(File::create(to)?), Vec::new());
    let (mut first, mut last) = (u64::MAX, 0);
    for copy in 0..copies {
        let shift = copy * (last.max(first) - first + 1);
        let (mut file, mut header) = (BufReader::new(File::open(from)?), [[0; 4]; 3]);
        while file.read_exact(header.as_flattened_mut()).is_ok() {
            window.resize(u32::from_le_bytes(header[2]) as usize, 0);
            file.read_exact(&mut window)?;
            let mut rest = &mut window[..];
            while let Some(&head) = rest.first_chunk() {
                let head = u32::from_le_bytes(head) as usize;
                if head >> 31 == 1 {
                    let time = u64::from_le_bytes(rest[4..12].try_into()?);
                    (first, last) = (first.min(time), last.max(time));
                    rest[4..12].copy_from_slice(&(time + shift).to_le_bytes());
                }
                rest = &mut rest[4 + 8 * (head >> 31) + 4 * (head >> 28 & 7)..];
            }
            out.write_all(header.as_flattened())?;
            out.write_all(&window)?;
        }
    }
    Ok(out.flush()?)
}

pub fn one_record(to: &Path) -> Result<()> {
    let mut cpu = Cpu::new(0);
    cpu.log(0x21002, &[0]);
    cpu.write_window(&mut File::create(to)?)
}

/// Writes 5.4 million events of 128 busy CPUs and 1,000 vCPUs in 125 domains, half of them HVM.
/// Events come in about the proportions of `large`, but in a random order and at random times.
pub fn wide(to: &Path) -> Result<()> {
    let mut cpus: Vec<_> = (0..128).map(Cpu::new).collect();
    let (mut out, mut round) = (BufWriter::new(File::create(to)?), 0);
    while cpus.iter().map(|cpu| cpu.events).sum::<u64>() < 5_400_000 {
        round += 1;
        for cpu in &mut cpus {
            while cpu.time < round * 10_000_000 {
                cpu.time_slice();
            }
            cpu.write_window(&mut out)?;
        }
    }
    Ok(out.flush()?)
}

struct Cpu {
    number: u32,
    /// Its own vCPUs, as run-state records pack them. The first one runs.
    queue: Vec<u32>,
    time: u64,
    seed: u64,
    events: u64,
    records: Vec<u32>,
}

impl Cpu {
    fn new(number: u32) -> Self {
        let queue = (number..1000).step_by(128).map(|n| ((1 + n / 8) << 16) | (n % 8)).collect();
        Self { number, queue, time: 1, seed: number.into(), events: 0, records: Vec::new() }
    }

    fn below(&mut self, limit: u32) -> u32 {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.seed >> 33) as u32 % limit
    }

    fn pick(&mut self, choices: &[u32]) -> u32 {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// Logs an event after a wait of 200 to 50,000 ticks.
    fn log(&mut self, id: u32, words: &[u32]) {
        let scale = 200 << self.below(8);
        self.time += u64::from(scale + self.below(scale));
        self.events += 1;
        let header = 1 << 31 | (words.len() as u32) << 28 | id;
        self.records.extend([header, self.time as u32, (self.time >> 32) as u32]);
        self.records.extend(words);
    }

    fn time_slice(&mut self) {
        // A CPU's vCPUs are of domains 16 apart, so this gives it both kinds.
        let (vcpu, is_hvm) = (self.queue[0], self.queue[0] >> 20 & 1 == 1);
        for _ in 0..self.below(if is_hvm { 48 } else { 160 }) {
            if is_hvm {
                let reason =
                    self.pick(&[0x6e, 0x6e, 0x6e, 0x60, 0x64, 0x72, 0x7b, 0x7c, 0x81, 0x400]);
                self.log(0x81001, &[]);
                self.log(0x81102, &[reason, 0x8100_0000, !0]);
                self.log(0x8201a, &[1, 2]);
            } else {
                let call = self.pick(&[1, 1, 1, 3, 14, 23, 23, 24, 25, 26, 29, 32]);
                self.log(0x20100d, &[call]);
                self.log(0x201106, &[0x8100_0000, !0]);
            }
        }
        self.queue.rotate_left(1);
        let next = self.queue[0];
        for id in [0x22215, 0x22203, 0x22214, 0x2220c, 0x2220b, 0x22217, 0x22202, 0x2800e, 0x2800f]
        {
            self.log(id, &[vcpu, 0, 0, 0]);
        }
        self.log(0x2800a, &[vcpu >> 16, vcpu & 0xffff, next >> 16, next & 0xffff]);
        let blocks = self.below(2) == 0;
        self.log(if blocks { 0x21021 } else { 0x21011 }, &[vcpu]);
        self.log(0x21101, &[next]);
        if blocks {
            self.log(0x21211, &[vcpu]);
        }
    }

    fn write_window(&mut self, out: &mut impl Write) -> Result<()> {
        let header = [2 << 28 | WINDOW, self.number, 4 * self.records.len() as u32];
        let words = header.into_iter().chain(self.records.drain(..));
        Ok(out.write_all(&words.flat_map(u32::to_le_bytes).collect::<Vec<_>>())?)
    }
}
