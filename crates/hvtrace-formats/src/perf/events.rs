//! Sorts tracepoints, samples and losses into a track for each CPU.

use foldhash::HashMap;
use hvtrace_model::{Field, Place, Schema, Source, TaskKind, Ticks, Track};
use linux_perf_data::linux_perf_event_reader::{CpuMode, RawEventRecord, RecordType, SampleFormat};

use super::description::{Attribute, Description};
use super::processes::Processes;
use super::records::Record;
use super::sample_record::SampleRecord;
use super::samples::{Memory, Sample, Samples};
use crate::ftrace::{CPU_LIMIT, Isa, set_isa};
use crate::{Input, Result, Spool};

/// Marks a count of samples that a BPF filter dropped on purpose.
const DROPPED_BY_FILTER: u16 = 1 << 15;

/// What becomes of the records of one attribute.
enum Role {
    Tracepoint {
        id: u32,
    },
    /// A tracepoint that only a vCPU logs.
    EntryOrExit {
        id: u32,
        vcpu_id: Option<Field>,
        isa: Option<Field>,
    },
    Profiler {
        id: u32,
    },
}

pub(super) struct Events<'a> {
    input: &'a Input,
    description: &'a Description,
    /// One for each attribute.
    roles: Vec<Role>,
    processes: Processes,
    samples: Samples,
    spool: Spool,
    frames: Vec<u64>,
    /// The threads that ran a guest, with KVM's number for each where an event gives it.
    vcpus: HashMap<u32, Option<u32>>,
    isa: Option<Isa>,
    latest: Option<(Ticks, Place)>,
    /// The losses whose place is known.
    lost: u64,
    /// What the kernel counted in all. perf adds that at the end, from 6.1 on.
    lost_in_all: u64,
}

impl<'a> Events<'a> {
    pub fn new(
        description: &'a Description,
        processes: Processes,
        schema: &Schema,
        input: &'a Input,
    ) -> Self {
        let mut samples = Samples::new(description.big_endian);
        let mut roles = Vec::new();
        for (index, attribute) in description.attributes.iter().enumerate() {
            let name = description.names.get(index).map_or("sample", String::as_str);
            roles.push(role(attribute, name, schema, &mut samples));
        }
        Self {
            input,
            description,
            roles,
            processes,
            samples,
            spool: Spool::new(),
            frames: Vec::new(),
            vcpus: HashMap::default(),
            isa: None,
            latest: None,
            lost: 0,
            lost_in_all: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.latest.is_none()
    }

    #[inline]
    pub fn add(&mut self, record: Record<'_>) {
        let Some((index, raw)) = self.description.kernel_record(record) else { return };
        let outcome = match record.kind {
            RecordType::SAMPLE => self.add_sample(index, raw, record),
            RecordType::LOST | RecordType::LOST_SAMPLES => self.add_loss(&raw, record),
            RecordType::THROTTLE => {
                self.input.diagnostics().note("sampling_throttled", || {
                    "at times the kernel stopped sampling, as the rate was too high".into()
                });
                Some(())
            }
            _ => Some(()),
        };
        if outcome.is_none() {
            let offset = record.offset;
            self.input.diagnostics().damage("bad_record", offset, || {
                format!("the record at offset {offset} is damaged, and is skipped")
            });
        }
    }

    #[inline]
    fn add_sample(
        &mut self,
        index: usize,
        raw: RawEventRecord<'_>,
        record: Record<'_>,
    ) -> Option<()> {
        let sample = SampleRecord::parse(raw, record.body)?;
        let place = place(sample.cpu)?;
        let time = sample.time.unwrap_or_else(|| {
            let message = || "perf recorded no times, so all events are at 0".into();
            self.input.diagnostics().note("no_times", message);
            0
        });
        let big_endian = self.description.big_endian;
        match &self.roles[index] {
            Role::Tracepoint { id } => self.spool.push(0, place, time, *id, None, sample.raw),
            Role::EntryOrExit { id, vcpu_id, isa } => {
                let value = |field: &Option<Field>| field.as_ref()?.integer(sample.raw, big_endian);
                let number = self.vcpus.entry(sample.tid).or_default();
                *number = number.or_else(|| value(vcpu_id).map(|number| number as u32));
                self.isa = self.isa.or_else(|| Isa::of_field(value(isa)?));
                self.spool.push(0, place, time, *id, None, sample.raw);
            }
            &Role::Profiler { id } => self.add_stack(id, &sample, place, time),
        }
        self.processes.see(sample.pid, sample.tid);
        self.latest = self.latest.max(Some((time, place)));
        Some(())
    }

    fn add_stack(&mut self, id: u32, record: &SampleRecord<'_>, place: Place, time: Ticks) {
        let SampleRecord { pid, tid, period, .. } = *record;
        let is_guest = record.is_guest();
        let image = self.processes.image(pid, time);
        let unnamed = if tid == 0 { "swapper" } else { "unknown" };
        let thread_name = self.processes.name(tid, time).unwrap_or(unnamed);
        let memory = Memory { pid, image: image.unwrap_or(0), is_guest };
        let space = self.samples.space(memory, thread_name);

        record.frames(&mut self.frames);
        if is_guest {
            self.vcpus.entry(tid).or_default();
        } else {
            let touched = self.frames.iter().filter_map(|&it| self.processes.mapping(image, it));
            self.samples.mappings(space).extend(touched);
        }
        let is_user = matches!(record.mode, CpuMode::User | CpuMode::GuestUser);
        let sample = Sample { pid, tid, space, period, is_user, frames: &self.frames };
        self.spool.push(0, place, time, id, None, self.samples.encode(id, &sample));
    }

    fn add_loss(&mut self, raw: &RawEventRecord<'_>, record: Record<'_>) -> Option<()> {
        let mut body = record.body;
        if record.kind == RecordType::LOST {
            let _id = body.u64()?;
        } else if record.misc & DROPPED_BY_FILTER != 0 {
            return Some(());
        }
        let count = body.u64()?;
        let context = raw.common_data().ok()?;
        match context.timestamp {
            Some(time @ 1..) => {
                self.spool.push_loss(0, place(context.cpu)?, time, Some(count));
                self.lost = self.lost.saturating_add(count);
            }
            _ => self.lost_in_all = self.lost_in_all.saturating_add(count),
        }
        Some(())
    }

    /// Completes `source`, and returns its tracks.
    pub fn finish(mut self, source: &mut Source) -> Result<Vec<Track>> {
        // The kernel tells of a loss when it next has room, which it may never have had.
        if let Some((end, place)) = self.latest
            && self.lost_in_all > self.lost
        {
            self.spool.push_loss(0, place, end, Some(self.lost_in_all - self.lost));
        }
        if let Some(isa) = self.isa {
            set_isa(source, isa);
        }
        self.processes.add_to(source);
        for task in &mut source.tasks {
            if let Some(&number) = self.vcpus.get(&task.key.id()) {
                task.kind = Some(TaskKind::Vcpu);
                task.vcpu = number;
            }
        }
        self.note_copied_stacks();
        let mut files = self.processes.files;
        for file in files.iter_mut().filter(|file| file.build_id.is_none()) {
            file.build_id = self.description.build_ids.get(&file.path).cloned();
        }
        self.samples.add_to(source, files, self.input.diagnostics());
        self.spool.finish(self.input)
    }

    fn note_copied_stacks(&self) {
        let mut formats = self.description.attributes.iter().map(|it| it.layout.sample_format);
        if formats.any(|format| format.contains(SampleFormat::STACK_USER)) {
            self.input.diagnostics().note("copied_stacks", || {
                "stacks that were copied for DWARF are not unwound; the text of `perf script` \
                 has their frames"
                    .into()
            });
        }
    }
}

fn role(attribute: &Attribute, name: &str, schema: &Schema, samples: &mut Samples) -> Role {
    let Some(id) = attribute.tracepoint().map(u32::from) else {
        return Role::Profiler { id: samples.id(name) };
    };
    match schema.get(id, 0) {
        Some(event) if event.name == "kvm_entry" || event.name == "kvm_exit" => {
            let vcpu_id = event.field("vcpu_id").cloned();
            Role::EntryOrExit { id, vcpu_id, isa: event.field("isa").cloned() }
        }
        _ => Role::Tracepoint { id },
    }
}

/// The samples of a recording that follows one command name no CPU. `None` for an impossible one.
#[inline]
fn place(cpu: Option<u32>) -> Option<Place> {
    match cpu {
        Some(cpu) => (u64::from(cpu) < CPU_LIMIT).then_some(Place::Cpu(cpu)),
        None => Some(Place::Ring(0)),
    }
}
