//! Writes `.kev` files as each release's kernel would.

use std::collections::BTreeMap;

pub const HZ: u64 = 1_000_000_000;
const SYSPAGE_BYTES: usize = 37;

#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    Word(u32),
    Double(u64),
    Text(&'a str),
}

pub fn words<const N: usize>(words: [u32; N]) -> [Arg<'static>; N] {
    words.map(Arg::Word)
}

pub const fn id(class: u32, event: u32) -> u32 {
    class << 10 | event
}

pub const TIME: u32 = id(1, 1);
pub const BUFFER: u32 = id(1, 2);
pub const RUNNING: u32 = id(4, 1);
pub const READY: u32 = id(4, 2);
pub const BEGIN: u32 = 1 << 30;
pub const CONTINUE: u32 = 2 << 30;
pub const END: u32 = 3 << 30;

#[derive(Default)]
struct Stream {
    slots: Vec<[u8; 16]>,
    sequence: u32,
    last: u64,
}

pub struct Kev {
    pub release: u32,
    pub big_endian: bool,
    /// Slots after which a buffer is written.
    pub capacity: usize,
    pub machine: &'static str,
    cpus: u32,
    streams: BTreeMap<u32, Stream>,
    high_halves: BTreeMap<u32, u64>,
    body: Vec<u8>,
}

impl Kev {
    pub fn new(release: u32, cpus: u32) -> Self {
        let (streams, high_halves, body) = Default::default();
        let machine = "synthetic";
        Self {
            release,
            big_endian: false,
            capacity: 1009,
            machine,
            cpus,
            streams,
            high_halves,
            body,
        }
    }

    fn word(&self, word: u32) -> [u8; 4] {
        if self.big_endian { word.to_be_bytes() } else { word.to_le_bytes() }
    }

    fn encode(&self, header: u32, time: u64, [a, b]: [u32; 2]) -> [u8; 16] {
        [header, time as u32, a, b].map(|word| self.word(word)).concat().try_into().unwrap()
    }

    fn stream(&mut self, cpu: u32) -> &mut Stream {
        self.streams.entry(if self.release >= 8 { cpu } else { 0 }).or_default()
    }

    /// One slot in the buffer of `cpu`. `header` is whole, with a CPU of its own.
    pub fn slot(&mut self, cpu: u32, header: u32, time: u64, payload: [u32; 2]) -> &mut Self {
        let clock = self.encode(cpu << 24 | TIME, time, [(time >> 32) as u32, time as u32]);
        let wrapped = self.high_halves.insert(cpu, time >> 32).is_some_and(|old| old < time >> 32);
        let (slot, is_8) = (self.encode(header, time, payload), self.release >= 8);
        let buffer = self.encode(cpu << 24 | BUFFER, time, [0, 0]);
        let stream = self.stream(cpu);
        match (stream.slots.is_empty(), is_8) {
            (true, true) => stream.slots.extend([clock, buffer]),
            (true, false) => stream.slots.extend([buffer, clock]),
            _ => stream.slots.extend(wrapped.then_some(clock)),
        }
        stream.slots.push(slot);
        stream.last = time;
        self
    }

    pub fn event(&mut self, cpu: u32, time: u64, id: u32, args: &[Arg<'_>]) -> &mut Self {
        let mut bytes = Vec::new();
        for arg in args {
            match *arg {
                Arg::Word(word) => bytes.extend(self.word(word)),
                Arg::Double(n) if self.big_endian => bytes.extend(n.to_be_bytes()),
                Arg::Double(n) => bytes.extend(n.to_le_bytes()),
                Arg::Text(text) => bytes.extend(text.bytes().chain([0])),
            }
        }
        bytes.resize(bytes.len().next_multiple_of(8).max(8), 0);
        let last = bytes.len() / 8 - 1;
        for (index, payload) in bytes.chunks(8).enumerate() {
            let part = match index {
                _ if last == 0 => 0,
                0 => BEGIN,
                _ if index == last => END,
                _ => CONTINUE,
            };
            self.slot(cpu, part | cpu << 24 | id, time, [0, 0]);
            self.stream(cpu).slots.last_mut().unwrap()[8..].copy_from_slice(payload);
        }
        if self.stream(cpu).slots.len() >= self.capacity {
            self.write_buffer(cpu);
        }
        self
    }

    pub fn write_buffer(&mut self, cpu: u32) -> &mut Self {
        let slots = self.take_buffer(cpu);
        self.body.extend(slots.concat());
        self
    }

    /// Ends the open buffer, which takes a sequence number but is not written.
    pub fn take_buffer(&mut self, cpu: u32) -> Vec<[u8; 16]> {
        let mut slots = std::mem::take(&mut self.stream(cpu).slots);
        if slots.is_empty() {
            return slots;
        }
        self.stream(cpu).sequence += 1;
        let Stream { sequence, last, .. } = *self.stream(cpu);
        let is_8 = self.release >= 8;
        if is_8 {
            slots.push(self.encode(cpu << 24 | id(1, 4), last, [0xe6e6_e6e6; 2]));
        }
        let payload = [sequence + if is_8 { 0 } else { 840 }, slots.len() as u32];
        slots[usize::from(is_8)][8..]
            .copy_from_slice(&payload.map(|word| self.word(word)).concat());
        slots
    }

    pub fn header(&self) -> Vec<u8> {
        let order = if self.big_endian { "BIG_ENDIAN" } else { "LITTLE_ENDIAN" };
        let pairs = [
            ("HEADER_BEGIN", String::new()),
            ("DATE", "Thu Jan  1 00:00:04 1970\n".into()),
            ("VER_MAJOR", if self.release >= 8 { "2" } else { "1" }.into()),
            ("VER_MINOR", "01".into()),
            (order, "TRUE".into()),
            ("ENCODING", "16 byte events".into()),
            ("CYCLES_PER_SEC", HZ.to_string()),
            ("CPU_NUM", self.cpus.to_string()),
            ("SYSNAME", "QNX".into()),
            ("SYS_RELEASE", format!("{}.0.0", self.release)),
            ("MACHINE", self.machine.into()),
            ("SYSPAGE_LEN", SYSPAGE_BYTES.to_string()),
            ("FILE_NAME", "/tmp/MY_TRACE_1.kev".into()),
            ("HEADER_END", String::new()),
        ];
        let text = pairs.map(|(key, value)| format!("TRACE_{key}::{value}")).concat();
        text.bytes().chain([0x5a; SYSPAGE_BYTES]).collect()
    }

    pub fn finish(&mut self) -> Vec<u8> {
        (0..self.cpus).for_each(|cpu| _ = self.write_buffer(cpu));
        [self.header(), self.body.clone()].concat()
    }
}
