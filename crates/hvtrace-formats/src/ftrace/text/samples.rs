//! The samples of `perf script`, whose functions perf has already named.

use foldhash::HashMap;
use hvtrace_model::{CodeFile, Diagnostics, Mapping, Place, Source, Ticks};

use super::line::{self, CodePlace};
use crate::Spool;
use crate::perf::samples::{Memory, Sample, Samples};

/// The outer frames of a deeper stack are dropped.
const MOST_FRAMES: usize = 1024;
/// Further addresses stay without names.
const MOST_NAMES: usize = 1 << 20;
/// In a call chain, perf prints offsets in files, and those of two files may be equal. So each file
/// gets addresses of its own: its number from 1, above this many bits.
const OFFSET_BITS: u32 = 48;
/// From here on, addresses are a kernel's. They are kept, and all count as one file.
const KERNEL_START: u64 = 1 << 63;
/// So that no program's addresses reach the kernel's.
const MOST_FILES: usize = (KERNEL_START >> OFFSET_BITS) as usize - 1;

/// A sample to which the next line may add a frame.
struct Pending {
    id: u32,
    place: Place,
    time: Ticks,
    pid: u32,
    tid: u32,
    period: u64,
    thread_name: String,
    is_guest: bool,
    /// Its first frame may yet show that it is a guest's, which decides its space.
    space: Option<(u32, Memory)>,
}

#[derive(Default)]
pub(super) struct TextSamples {
    samples: Samples,
    files: Vec<CodeFile>,
    /// For the host and for the guest of each pid, by path.
    file_indices: HashMap<Option<u32>, HashMap<Vec<u8>, u32>>,
    names: usize,
    pending: Option<Pending>,
    frames: Vec<u64>,
}

impl TextSamples {
    pub fn begin(&mut self, sample: &line::Sample<'_>, thread_name: String) {
        let vm = guest_in_name(&thread_name);
        self.pending = Some(Pending {
            id: self.samples.id(sample.name),
            place: sample.cpu.map_or(Place::Ring(0), Place::Cpu),
            time: sample.time.ticks(),
            pid: vm.or(sample.thread.pid).unwrap_or(sample.thread.tid),
            is_guest: vm.is_some(),
            tid: sample.thread.tid,
            period: sample.period,
            thread_name,
            space: None,
        });
        self.frames.clear();
        if let Some(place) = sample.place {
            self.add_frame(place);
        }
    }

    pub fn add_frame(&mut self, place: CodePlace<'_>) {
        // A tracepoint may have a call chain too. An inlined function repeats its caller's address.
        let Some(pending) = &mut self.pending else { return };
        if self.frames.len() == MOST_FRAMES || place.address == 0 || place.file == b"inlined" {
            return;
        }
        let (space, memory) = *pending.space.get_or_insert_with(|| {
            let is_guest = pending.is_guest || place.file.starts_with(b"[guest");
            let memory = Memory { pid: pending.pid, image: 0, is_guest };
            (self.samples.space(memory, &pending.thread_name), memory)
        });
        let is_kernel = place.address >= KERNEL_START;
        let path = if is_kernel { crate::perf::KERNEL_PATH.as_bytes() } else { place.file };
        let Some(file) = self.file(memory.is_guest.then_some(memory.pid), path) else {
            return self.frames.push(place.address);
        };
        let (start, mapping) = if is_kernel {
            (KERNEL_START, Mapping { length: KERNEL_START, file, offset: KERNEL_START })
        } else {
            let start = u64::from(file + 1) << OFFSET_BITS;
            (start, Mapping { length: 1 << OFFSET_BITS, file, offset: 0 })
        };
        let within = place.address % mapping.length;
        self.samples.mappings(space).insert(start, mapping);
        self.frames.push(start + within);
        self.name(file, mapping.offset + within, place.function);
    }

    fn file(&mut self, guest: Option<u32>, path: &[u8]) -> Option<u32> {
        let known = self.file_indices.get(&guest).and_then(|by_path| by_path.get(path));
        if known.is_some() || self.files.len() == MOST_FILES {
            return known.copied();
        }
        let index = self.files.len() as u32;
        self.file_indices.entry(guest).or_default().insert(path.into(), index);
        let path = String::from_utf8_lossy(path).into_owned();
        self.files.push(CodeFile { path, ..CodeFile::default() });
        Some(index)
    }

    fn name(&mut self, file: u32, offset: u64, function: &[u8]) {
        if function != b"[unknown]" && self.names < MOST_NAMES {
            self.files[file as usize].names.entry(offset).or_insert_with(|| {
                self.names += 1;
                String::from_utf8_lossy(function).into_owned()
            });
        }
    }

    /// Stores the sample that was being read, if there is one.
    pub fn end(&mut self, spool: &mut Spool) {
        let Some(pending) = self.pending.take() else { return };
        let Pending { id, place, time, pid, tid, period, is_guest, .. } = pending;
        let space = match pending.space {
            Some((space, _)) => space,
            None => {
                self.frames.push(0);
                self.samples.space(Memory { pid, image: 0, is_guest }, &pending.thread_name)
            }
        };
        let is_user = (1..KERNEL_START).contains(&self.frames[0]);
        let sample = Sample { pid, tid, space, period, is_user, frames: &self.frames };
        spool.push(0, place, time, id, None, self.samples.encode(id, &sample));
    }

    pub fn add_to(self, source: &mut Source, log: &Diagnostics) {
        self.samples.add_to(source, self.files, log);
    }
}

/// With `--guest-code`, perf writes `[guest/PID]` for a vCPU's name.
fn guest_in_name(thread_name: &str) -> Option<u32> {
    thread_name.strip_prefix("[guest/")?.strip_suffix(']')?.parse().ok()
}
