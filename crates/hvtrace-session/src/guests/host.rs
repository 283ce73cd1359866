//! The VMs of a host's trace, and when each vCPU was out of its guest.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use hvtrace_engine::{CodeId, Fact, Machine, Observer, TaskId, replay};
use hvtrace_formats::x86;
use hvtrace_model::{
    Code, Hosting, RunState, SystemId, TaskKey, TaskKind, Ticks, Trace, VmSelector,
};

use crate::timeline::Span;

/// Of a larger host, the longest absences are kept.
const MOST_ABSENCES: usize = 1 << 23;

/// A host's trace that has been read once.
pub(super) struct Host {
    pub trace: Trace,
    /// `None` if it has no event.
    pub span: Option<Span>,
    vcpus: BTreeMap<(SystemId, TaskKey), Vcpu>,
}

struct Vcpu {
    number: Option<u32>,
    /// Its VM's id and name. Most of trace-cmd's files do not say which threads are of one VM.
    vm: Option<(u32, Option<String>)>,
    /// In ticks since [`Host::origin`].
    absences: Vec<Range<f64>>,
}

/// A VM that a guest may be.
#[derive(Clone)]
pub(super) struct Vm {
    pub name: Option<String>,
    pub hosting: Hosting,
}

impl Host {
    pub fn read(trace: &Trace) -> Self {
        let mut found = Absences::default();
        let mut exits = Exits { clock_readings: clock_readings(trace), found: &mut found };
        let (machine, totals) = replay(trace, &Default::default(), &mut exits);
        let span = Span::of(&totals);

        // A paravirtual guest has no exits, but it cannot log while its vCPU has no CPU.
        let with_exits: HashSet<_> = found.tasks.keys().map(|&id| machine.resolve(id)).collect();
        let vcpus = machine.tasks().filter(|(_, task)| task.kind == TaskKind::Vcpu);
        let tasks: HashSet<_> = vcpus
            .map(|(id, _)| machine.resolve(id))
            .filter(|id| !with_exits.contains(id))
            .collect();
        if !tasks.is_empty() {
            replay(trace, &Default::default(), &mut Waits { tasks, found: &mut found });
        }

        let mut host = Self { trace: trace.clone(), span, vcpus: BTreeMap::new() };
        host.add_vcpus(&machine, found);
        host
    }

    /// The tick from which the times of a fit are counted, so that they are exact as floats.
    pub fn origin(&self) -> Ticks {
        self.span.map_or(0, |span| span.first)
    }

    pub fn has_vcpus(&self) -> bool {
        !self.vcpus.is_empty()
    }

    /// In time order, and in ticks since [`Host::origin`].
    pub fn absences(&self, system: SystemId, vcpu: TaskKey) -> &[Range<f64>] {
        self.vcpus.get(&(system, vcpu)).map_or(&[], |vcpu| &vcpu.absences)
    }

    /// Every VM. A vCPU whose VM is not known stands for one by itself, if it can be `cpu`.
    pub fn vms(&self, cpu: u32) -> Vec<Vm> {
        let mut known = BTreeMap::<(SystemId, u32), Vm>::new();
        for (&(system, key), vcpu) in &self.vcpus {
            if let (Some((id, name)), Some(number)) = (&vcpu.vm, vcpu.number) {
                let vm = known.entry((system, *id));
                let vm = vm.or_insert_with(|| Vm::new(system, Some(*id), name.clone()));
                vm.hosting.vcpus.insert(number, key);
            }
        }
        let lone = self.unassigned_vcpus(cpu).map(|(system, key)| {
            let (id, name) = self.vcpus[&(system, key)].vm.clone().unzip();
            let mut vm = Vm::new(system, id, name.flatten());
            vm.hosting.vcpus.insert(cpu, key);
            vm
        });
        known.into_values().chain(lone).collect()
    }

    /// The vCPUs that could be CPU `cpu` of some guest, and whose VM or number is not known.
    pub fn unassigned_vcpus(&self, cpu: u32) -> impl Iterator<Item = (SystemId, TaskKey)> {
        let could_be = move |vcpu: &Vcpu| match vcpu.number {
            Some(number) => number == cpu && vcpu.vm.is_none(),
            None => true,
        };
        self.vcpus.iter().filter(move |(_, vcpu)| could_be(vcpu)).map(|(&id, _)| id)
    }

    fn add_vcpus(&mut self, machine: &Machine, found: Absences) {
        let origin = self.origin();
        let since_origin = |time: Ticks| time.saturating_sub(origin) as f64;
        let by_id: BTreeMap<_, _> = found.tasks.into_iter().collect();
        for (id, times) in by_id {
            let id = machine.resolve(id);
            let task = machine.task(id);
            let Some(key) = task.key else { continue };
            let vcpu = self.vcpus.entry((task.system, key)).or_insert_with(|| Vcpu {
                number: task.vcpu_number().or(key.group().map(|_| key.id())),
                vm: machine.group(id).map(|group| (group.id, group.name.clone())),
                absences: Vec::new(),
            });
            let times = times.into_iter();
            vcpu.absences.extend(times.map(|it| since_origin(it.start)..since_origin(it.end)));
        }
        for vcpu in self.vcpus.values_mut() {
            vcpu.absences.sort_by(|one, other| one.start.total_cmp(&other.start));
        }
    }
}

impl Vm {
    pub fn new(system: SystemId, id: Option<u32>, name: Option<String>) -> Self {
        Self { name, hosting: Hosting { system, vm: id, ..Hosting::default() } }
    }

    /// Whether `selector` has its id or name, or the thread of one of its vCPUs.
    pub fn is_in(&self, selector: &VmSelector) -> bool {
        let threads = self.hosting.vcpus.values().filter(|key| key.group().is_none());
        let mut ids = self.hosting.vm.into_iter().chain(threads.map(|key| key.id()));
        ids.any(|id| selector.matches(id, self.name.as_deref()))
    }

    /// `web (VM 112)`, or as much of that as is known.
    pub fn label(&self) -> String {
        let first_vcpu = self.hosting.vcpus.values().next();
        let id = match (self.hosting.vm, first_vcpu) {
            (Some(id), _) => format!("VM {id}"),
            (None, Some(vcpu)) => format!("the VM of thread {}", vcpu.id()),
            (None, None) => "a VM".into(),
        };
        match &self.name {
            Some(name) => format!("{name} ({id})"),
            None => id,
        }
    }
}

#[derive(Default)]
struct Absences {
    tasks: HashMap<TaskId, Vec<Range<Ticks>>>,
    count: usize,
    /// Absences of up to this length are not kept.
    too_short: Ticks,
}

impl Absences {
    fn add(&mut self, task: TaskId, time: Range<Ticks>) {
        let is_kept = |time: &Range<Ticks>, too_short| time.end - time.start > too_short;
        if is_kept(&time, self.too_short) {
            self.tasks.entry(task).or_default().push(time);
            self.count += 1;
        }
        while self.count > MOST_ABSENCES {
            self.too_short = self.too_short.saturating_mul(2).max(1);
            for times in self.tasks.values_mut() {
                times.retain(|time| is_kept(time, self.too_short));
            }
            self.count = self.tasks.values().map(Vec::len).sum();
        }
    }
}

/// Takes each exit that an entry ended. A loss cuts an exit short, and so is no absence.
struct Exits<'a> {
    /// A time that such an exit gives the guest lies inside it, however long it lasts.
    clock_readings: HashSet<CodeId>,
    found: &'a mut Absences,
}

/// The reasons for the exits in which a hypervisor reads its guest's clock for it.
fn clock_readings(trace: &Trace) -> HashSet<CodeId> {
    let mut reasons = HashSet::default();
    for (index, source) in trace.sources().iter().enumerate() {
        for (set, codes) in (0..=u16::MAX).zip(&source.code_sets) {
            let readings = codes.labels.iter().filter(|(_, label)| x86::reads_clock(label));
            reasons.extend(
                readings.map(|(&value, _)| CodeId::new(index, Code::new(set, value as u32))),
            );
        }
    }
    reasons
}

impl Observer for Exits<'_> {
    fn needs_time_order(&self) -> bool {
        false
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        if let Fact::Exit(task, exit) = fact
            && exit.finished
            && exit.reason.is_none_or(|reason| !self.clock_readings.contains(&reason))
        {
            self.found.add(task, exit.period.ticks());
        }
    }
}

/// Takes the time for which each of `tasks` is known to have had no CPU.
struct Waits<'a> {
    tasks: HashSet<TaskId>,
    found: &'a mut Absences,
}

impl Observer for Waits<'_> {
    fn needs_time_order(&self) -> bool {
        false
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        let Fact::State(span) = fact else { return };
        let is_off_cpu = !matches!(span.state, RunState::Running | RunState::Unknown);
        let is_whole = span.after != RunState::Unknown;
        if is_off_cpu && is_whole && self.tasks.contains(&span.task) {
            self.found.add(span.task, span.period.ticks());
        }
    }
}
