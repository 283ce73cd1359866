//! Threads, their names and the files that their processes map, through the whole recording.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_model::{CodeFile, CodeFileKind, GroupInfo, Mapping, Source, TaskInfo, TaskKey, Ticks};
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_MMAP_BUILD_ID;
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, Mmap2FileId, RawEventRecord, RecordType,
};

use super::bytes::{hex, text};
use crate::input::Cost;
use crate::{Input, Result};

/// The path of the kernel's mapping is this, and then the name of a symbol.
pub(crate) const KERNEL_PATH: &str = "[kernel.kallsyms]";
/// A process that has not run `exec` has its parent's mappings. Few have more such ancestors.
const MOST_ANCESTORS: usize = 32;
const BUILD_ID_LENGTH_OFFSET: usize = 32;

enum Change {
    Name {
        pid: u32,
        tid: u32,
        name: String,
        is_exec: bool,
    },
    Fork {
        pid: u32,
        tid: u32,
        parent_pid: u32,
        parent_tid: u32,
    },
    /// With no `pid`, it is the kernel's.
    Map {
        pid: Option<u32>,
        start: u64,
        mapping: Mapping,
    },
}

/// What the first reading gathers, in the order of the file.
#[derive(Default)]
pub(super) struct History {
    changes: Vec<(Ticks, Change)>,
    files: Vec<CodeFile>,
    /// By path and build id.
    file_indices: HashMap<(String, Option<String>), u32>,
    held_bytes: u64,
    limit: u64,
}

impl History {
    #[inline]
    pub fn add(&mut self, record: &RawEventRecord<'_>, input: &Input) -> Result<()> {
        const KINDS: [RecordType; 4] =
            [RecordType::COMM, RecordType::FORK, RecordType::MMAP, RecordType::MMAP2];
        if !KINDS.contains(&record.record_type) {
            return Ok(());
        }
        self.held_bytes += (record.data.len() + size_of::<Change>()) as u64;
        if self.held_bytes > self.limit {
            input.afford(self.held_bytes, Cost::Decoded)?;
            self.limit = input.budget().bytes(Cost::Decoded);
        }
        // What perf read from /proc as it started has no time.
        let time = record.timestamp().unwrap_or(0);
        let Some(parsed) = parse(record) else {
            input.diagnostics().damage("bad_record", time, || {
                format!("a record of type {:?} is damaged", record.record_type)
            });
            return Ok(());
        };
        let change = self.change(parsed);
        self.changes.extend(change.map(|change| (time, change)));
        Ok(())
    }

    fn change(&mut self, record: EventRecord<'_>) -> Option<Change> {
        match record {
            EventRecord::Comm(it) => Some(Change::Name {
                pid: it.pid as u32,
                tid: it.tid as u32,
                name: text(&it.name.as_slice()),
                is_exec: it.is_execve,
            }),
            EventRecord::Fork(it) => Some(Change::Fork {
                pid: it.pid as u32,
                tid: it.tid as u32,
                parent_pid: it.ppid as u32,
                parent_tid: it.ptid as u32,
            }),
            EventRecord::Mmap(it) => {
                let file = CodeFile { path: text(&it.path.as_slice()), ..CodeFile::default() };
                let mapping = Mapping { length: it.length, file: 0, offset: it.page_offset };
                self.map(it.cpu_mode, it.pid, it.address, mapping, file)
            }
            EventRecord::Mmap2(it) => {
                let mut file = CodeFile { path: text(&it.path.as_slice()), ..CodeFile::default() };
                if let Mmap2FileId::BuildId(id) = &it.file_id {
                    file.build_id = (!id.is_empty()).then(|| hex(id));
                }
                let mapping = Mapping { length: it.length, file: 0, offset: it.page_offset };
                self.map(it.cpu_mode, it.pid, it.address, mapping, file)
            }
            _ => None,
        }
    }

    fn map(
        &mut self,
        mode: CpuMode,
        pid: i32,
        start: u64,
        mut mapping: Mapping,
        mut file: CodeFile,
    ) -> Option<Change> {
        let pid = match mode {
            CpuMode::User => Some(pid as u32),
            // A user who may not know the kernel's addresses is told that it starts at 0.
            CpuMode::Kernel if start != 0 => {
                file = kernel_file(file, mapping.offset);
                mapping.offset = start;
                None
            }
            _ => return None,
        };
        let key = (file.path.clone(), file.build_id.clone());
        mapping.file = *self.file_indices.entry(key).or_insert_with(|| {
            self.files.push(file);
            self.files.len() as u32 - 1
        });
        Some(Change::Map { pid, start, mapping })
    }

    /// Applies the changes in the order of their times.
    pub fn replay(mut self) -> Processes {
        self.changes.sort_by_key(|&(time, _)| time);
        let mut processes = Processes { files: self.files, ..Processes::default() };
        for (time, change) in self.changes {
            processes.apply(time, change);
        }
        processes
    }
}

fn parse<'a>(record: &RawEventRecord<'a>) -> Option<EventRecord<'a>> {
    // The library panics on a build id that is too long.
    let has_build_id = record.record_type == RecordType::MMAP2
        && record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0;
    if has_build_id && *record.data.as_slice().get(BUILD_ID_LENGTH_OFFSET)? > 20 {
        return None;
    }
    record.parse().ok()
}

/// Tells the kernel from its modules. The offset in the kernel's record is its symbol's address.
fn kernel_file(file: CodeFile, address: u64) -> CodeFile {
    if let Some(symbol) = file.path.strip_prefix(KERNEL_PATH) {
        let kind = CodeFileKind::Kernel { symbol: symbol.into(), address };
        return CodeFile { path: KERNEL_PATH.into(), kind, ..file };
    }
    // `/lib/modules/…/kvm-amd.ko.xz` and `[kvm_amd]` are one module.
    let stem = file.name().split('.').next().unwrap_or_default();
    let name = stem.trim_matches(['[', ']']).replace('-', "_");
    CodeFile { kind: CodeFileKind::Module { name }, ..file }
}

/// Values, each with the time from which it holds.
type Timeline = Vec<(Ticks, usize)>;

/// The value at `time`. The first also stands for all earlier times.
fn value_at(timeline: &Timeline, time: Ticks) -> Option<usize> {
    let later = timeline.partition_point(|&(since, _)| since <= time);
    timeline.get(later.saturating_sub(1)).map(|&(_, value)| value)
}

#[derive(Default)]
struct Thread {
    pid: u32,
    /// Indices in [`Processes::names`].
    names: Timeline,
}

/// The memory of a process, from its `fork` or `exec` until the next.
#[derive(Default)]
struct Image {
    parent: Option<usize>,
    mappings: BTreeMap<u64, Mapping>,
}

#[derive(Default)]
pub(super) struct Processes {
    pub files: Vec<CodeFile>,
    threads: HashMap<u32, Thread>,
    names: Vec<String>,
    /// For each pid, indices in `images`.
    images_of: HashMap<u32, Timeline>,
    images: Vec<Image>,
    kernel: BTreeMap<u64, Mapping>,
}

impl Processes {
    fn apply(&mut self, time: Ticks, change: Change) {
        match change {
            Change::Name { pid, tid, name, is_exec } => {
                self.names.push(name);
                self.name_thread(pid, tid, time, Some(self.names.len() - 1));
                if is_exec {
                    self.start_image(pid, time, None);
                }
            }
            Change::Fork { pid, tid, parent_pid, parent_tid } => {
                // Those that perf made up have no time, and say nothing of names or memory.
                let is_real = time != 0;
                let name = self.name_index(parent_tid, time).filter(|_| is_real);
                self.name_thread(pid, tid, time, name);
                if is_real && pid != parent_pid {
                    self.start_image(pid, time, self.image(parent_pid, time));
                }
            }
            Change::Map { pid: None, start, mapping } => {
                self.kernel.insert(start, mapping);
            }
            Change::Map { pid: Some(pid), start, mapping } => {
                let image = self.image(pid, time);
                let image = image.unwrap_or_else(|| self.start_image(pid, time, None));
                self.images[image].mappings.insert(start, mapping);
            }
        }
    }

    fn name_thread(&mut self, pid: u32, tid: u32, time: Ticks, name: Option<usize>) {
        let thread = self.threads.entry(tid).or_default();
        thread.pid = pid;
        thread.names.extend(name.map(|name| (time, name)));
    }

    fn start_image(&mut self, pid: u32, time: Ticks, parent: Option<usize>) -> usize {
        let index = self.images.len();
        self.images.push(Image { parent, ..Image::default() });
        self.images_of.entry(pid).or_default().push((time, index));
        index
    }

    /// Takes note of a thread that an event shows, in case no record names it.
    #[inline]
    pub fn see(&mut self, pid: u32, tid: u32) {
        self.threads.entry(tid).or_insert(Thread { pid, names: Vec::new() });
    }

    /// A number that stands for the memory of a process at `time`.
    pub fn image(&self, pid: u32, time: Ticks) -> Option<usize> {
        value_at(self.images_of.get(&pid)?, time)
    }

    fn name_index(&self, tid: u32, time: Ticks) -> Option<usize> {
        value_at(&self.threads.get(&tid)?.names, time)
    }

    pub fn name(&self, tid: u32, time: Ticks) -> Option<&str> {
        self.name_index(tid, time).map(|index| self.names[index].as_str())
    }

    /// What the kernel or the process has at `address`, with its first address.
    pub fn mapping(&self, image: Option<usize>, address: u64) -> Option<(u64, Mapping)> {
        let lineage = std::iter::successors(image, |&image| self.images[image].parent);
        let of_process = lineage.take(MOST_ANCESTORS).map(|image| &self.images[image].mappings);
        let mut tables = [&self.kernel].into_iter().chain(of_process);
        tables.find_map(|mappings| Mapping::at(mappings, address))
    }

    /// Lists every thread and process under its last name.
    pub fn add_to(&self, source: &mut Source) {
        // 0 is the idle task, and -1 a thread that has nearly exited.
        for (&tid, thread) in self.threads.iter().filter(|&(&tid, _)| tid as i32 > 0) {
            let name = self.name(tid, Ticks::MAX).map(String::from);
            if tid == thread.pid {
                source.groups.push(GroupInfo { id: tid, name: name.clone(), kind: None });
            }
            let group = Some(thread.pid).filter(|&pid| pid as i32 > 0);
            source.tasks.push(TaskInfo { name, group, ..TaskInfo::new(TaskKey::thread(tid)) });
        }
        source.groups.sort_by_key(|group| group.id);
        source.tasks.sort_by_key(|task| task.key);
    }
}
