//! Random schedules of a host and its guests, whose true clocks are known.

use hvtrace_model::{
    Batch, Clock, DECLARED, EventType, Field, GroupInfo, Kind, Place, Source, TaskKind, Trace,
    Track,
};

use crate::support::{GHZ, empty, push_irqs};

const ENTRY: u32 = 1;
const EXIT: u32 = 2;
/// The host's clock when its recording starts.
pub const START: u64 = 50 * GHZ;

/// A small generator of the same numbers from the same seed (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn within(&mut self, range: std::ops::Range<u64>) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0;
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start + (bits ^ bits >> 31) % (range.end - range.start)
    }
}

/// What one vCPU did, in nanoseconds on the host's clock.
#[derive(Clone, Default)]
pub struct Vcpu {
    /// Each entry, with the exit that follows it.
    pub runs: Vec<(u64, u64)>,
    /// When the guest logged on it.
    pub events: Vec<u64>,
}

impl Vcpu {
    /// One that mostly halts, and runs now and then for up to 300 µs.
    pub fn random(random: &mut Random, duration: u64) -> Self {
        let mut vcpu = Self::default();
        let mut entry = START;
        while entry < START + duration {
            let exit = entry + random.within(10_000..300_000);
            vcpu.runs.push((entry, exit));
            vcpu.events.push(entry + random.within(500..3_000));
            vcpu.events.push(exit - random.within(500..3_000));
            let halts = random.within(0..3) > 0;
            entry = exit + random.within(if halts { 100_000..3_000_000 } else { 2_000..20_000 });
        }
        vcpu
    }

    /// One that does nothing but take a timer each millisecond.
    pub fn ticking(duration: u64) -> Self {
        let entries = (START..START + duration).step_by(1_000_000);
        Self {
            runs: entries.clone().map(|entry| (entry, entry + 20_000)).collect(),
            events: entries.flat_map(|entry| [entry + 2_000, entry + 18_000]).collect(),
        }
    }
}

/// A host whose VMs have the ids 1, 2 and so on, and these names. Each vCPU has its own CPU.
pub fn host(vms: &[(&str, &[Vcpu])]) -> Trace {
    let mut source = Source { clock: nanoseconds(), ..Source::new("host", DECLARED) };
    let fields =
        || vec![Field::at("vm", 0, 1, Kind::Unsigned), Field::at("vcpu", 1, 1, Kind::Unsigned)];
    for (id, name) in [(ENTRY, "guest_entry"), (EXIT, "guest_exit")] {
        let meaning = format!("{name}(vm = vm, vcpu = vcpu)");
        source.schema.add(EventType::new(id, name, "core", fields()).meaning(&meaning));
    }
    for (id, (name, _)) in (1..).zip(vms) {
        source.groups.push(GroupInfo { id, name: Some(name.to_string()), kind: None });
    }
    let interpreters = source.compile_meanings().unwrap();
    let mut trace = Trace::new("demo");
    trace.add_source(source, interpreters);

    for (vm, (_, vcpus)) in (1..).zip(vms) {
        for (number, vcpu) in (0..).zip(*vcpus) {
            let place = Place::Cpu(trace.tracks().len() as u32);
            trace.add_track(Track::in_memory(0, place, |batch| {
                push_runs(batch, vcpu, [vm, number])
            }));
        }
    }
    trace
}

fn push_runs(batch: &mut Batch, vcpu: &Vcpu, payload: [u8; 2]) {
    for &(entry, exit) in &vcpu.runs {
        batch.push_copy(entry, ENTRY, &payload);
        batch.push_copy(exit, EXIT, &payload);
    }
}

/// What the guest of `vcpus` records, with a clock that shows `clock(t)` at the host's time `t`.
pub fn guest(vcpus: &[Vcpu], clock: impl Fn(u64) -> u64) -> Trace {
    let mut trace = empty(nanoseconds());
    trace.sources_mut()[0].default_kind = TaskKind::Thread;
    for (cpu, vcpu) in (0..).zip(vcpus) {
        let times = vcpu.events.iter().map(|&time| clock(time));
        trace.add_track(Track::in_memory(0, Place::Cpu(cpu), |batch| push_irqs(batch, times)));
    }
    trace
}

fn nanoseconds() -> Clock {
    Clock::new("monotonic", Some(GHZ))
}
