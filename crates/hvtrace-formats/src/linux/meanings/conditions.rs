//! What holds a thread back besides its CPU: a quota, a disk, memory, a pause, or a sleeping CPU.

use hvtrace_model::{Activity, ConditionChange, ConditionKind, RequestStep, Subject, TaskKey};

use crate::linux::codes::{Detail, Set};
use crate::linux::record::{Number, Record};
use crate::linux::rule::{Layout, Logger, Rule, rule};

fn say_condition(record: &mut Record<'_>, change: ConditionChange) {
    record.say(Activity::Condition(Box::new(change)));
}

/// The fields by which a kprobe names one control group's share of one CPU.
#[derive(Clone, Copy)]
enum RunQueue {
    /// With the kernel's type information, the recorder's probes read both numbers.
    Described { cgroup: Number, cpu: Number },
    /// Without it, they give the address of the `cfs_rq`.
    Address(Number),
}

impl RunQueue {
    fn new(layout: Layout<'_>) -> Option<Self> {
        match layout.required("cgroup").zip(layout.required("rq_cpu")) {
            Some((cgroup, cpu)) => Some(Self::Described { cgroup, cpu }),
            None => layout.required("cfs_rq").map(Self::Address),
        }
    }

    fn subject(self, record: &Record<'_>) -> Option<Subject> {
        Some(match self {
            Self::Described { cgroup, cpu } => {
                Subject::ControlGroupOnCpu { id: record.get(cgroup)?, cpu: record.get(cpu)? as u32 }
            }
            Self::Address(address) => Subject::RunQueue(record.get(address)?),
        })
    }
}

fn throttling(run_queue: Subject, holds: bool) -> ConditionChange {
    ConditionChange::new(run_queue, ConditionKind::Throttled, holds)
}

/// A kprobe on `throttle_cfs_rq`.
pub fn throttle(layout: Layout<'_>) -> Option<Rule> {
    layout.needs_one_of(&["cfs_unthrottle", "unthrottle", "unthrottle_cfs_rq"])?;
    let fields = RunQueue::new(layout)?;
    rule(Logger::IsWitness, move |cpu, record| {
        let run_queue = fields.subject(record)?;
        cpu.last_throttled = Some(run_queue.clone());
        say_condition(record, throttling(run_queue, true));
        Some(())
    })
}

/// That function returned without throttling, because it found some quota after all.
pub fn throttle_averted(_: Layout<'_>) -> Option<Rule> {
    rule(Logger::IsWitness, |cpu, record| {
        say_condition(record, throttling(cpu.last_throttled.take()?, false));
        Some(())
    })
}

/// A kprobe on `unthrottle_cfs_rq`. Any CPU may log it: the one on which the period's timer fires.
pub fn unthrottle(layout: Layout<'_>) -> Option<Rule> {
    let fields = RunQueue::new(layout)?;
    rule(Logger::IsWitness, move |_, record| {
        say_condition(record, throttling(fields.subject(record)?, false));
        Some(())
    })
}

pub fn block_request(layout: Layout<'_>, step: RequestStep) -> Option<Rule> {
    layout.needs_one_of(&["block_rq_complete"])?;
    let device = layout.required("dev")?;
    let sector = layout.required("sector")?;
    let sectors = layout.optional("nr_sector");
    let stored_names = layout.labels(Set::BlockDevice);
    rule(Logger::IsWitness, move |cpu, record| {
        // Device 0 stands for a command to a controller, which has no disk.
        let number = record.get(device).filter(|&number| number != 0)?;
        let device = Set::BlockDevice.code(number);
        cpu.name_code(record, device, |_| {
            let major_and_minor = format!("{}:{}", number >> 20, number & 0xf_ffff);
            (!stored_names.contains_key(&number)).then_some(major_and_minor)
        });
        // A flush has no sectors. It is issued at sector 0, and completes at sector -1.
        let position = match record.get(sectors) {
            Some(0) => u64::MAX,
            _ => record.get(sector)?,
        };
        record.say(Activity::Request { device, position, step });
        Some(())
    })
}

/// A worker reads a page in for a vCPU, which meanwhile halts or runs another guest thread. The
/// vCPU's own thread logs both the start and the end.
pub fn async_page_fault(layout: Layout<'_>, holds: bool) -> Option<Rule> {
    layout.needs_one_of(&["kvm_async_pf_ready"])?;
    let token = layout.required("token")?;
    rule(Logger::IsSubject, move |_, record| {
        let change = ConditionChange {
            token: token_of_thread(record, record.get(token)?),
            detail: Some(Detail::AsyncPageFault.code()),
            ..ConditionChange::new(Subject::RunningTask, ConditionKind::WaitingForPage, holds)
        };
        say_condition(record, change);
        Some(())
    })
}

/// A thread begins or ends work for free memory. One kind may begin inside another.
pub fn reclaim(layout: Layout<'_>, kind: Detail) -> Option<Rule> {
    let stem = layout.event.name.strip_suffix("_begin");
    if let Some(stem) = stem {
        layout.needs_one_of(&[&format!("{stem}_end")])?;
    }
    let holds = stem.is_some();
    rule(Logger::IsSubject, move |_, record| {
        let change = ConditionChange {
            token: token_of_thread(record, kind as u64),
            detail: Some(kind.code()),
            ..ConditionChange::new(Subject::RunningTask, ConditionKind::Reclaiming, holds)
        };
        say_condition(record, change);
        Some(())
    })
}

/// Keeps apart the tokens of different threads, which may be alike.
fn token_of_thread(record: &Record<'_>, token: u64) -> u64 {
    u64::from(record.tid) << 32 | token & 0xffff_ffff
}

pub fn signal(layout: Layout<'_>) -> Option<Rule> {
    /// SIGSTOP, SIGTSTP, SIGTTIN and SIGTTOU.
    const STOPS: std::ops::RangeInclusive<u32> = 19..=22;
    let signal = layout.required("sig")?;
    let target = layout.required("pid")?;
    let result = layout.optional("result");
    rule(Logger::IsWitness, move |_, record| {
        let signal = record.code(Set::Signal, signal)?;
        // Any result but 0 says that the signal was ignored, or was pending already.
        if STOPS.contains(&signal.value) && !record.is_set(result) {
            let target = TaskKey::thread(record.get(target)? as u32);
            record.say(Activity::StopSignal { target, signal });
        }
        Some(())
    })
}

/// The freezer of cgroup v2. The thread that wrote to `cgroup.freeze` logs it.
pub fn freezer(layout: Layout<'_>, holds: bool) -> Option<Rule> {
    let path = layout.text("path")?;
    rule(Logger::IsWitness, move |_, record| {
        let subject = Subject::ControlGroup(record.text(&path)?);
        let change = ConditionChange {
            detail: Some(Detail::Freezer.code()),
            ..ConditionChange::new(subject, ConditionKind::Paused, holds)
        };
        say_condition(record, change);
        Some(())
    })
}

pub fn idle_state(layout: Layout<'_>) -> Option<Rule> {
    /// The first state polls, or only stops the clock. Leaving it takes no time.
    const SHALLOWEST: u32 = 0;
    const AWAKE: u32 = u32::MAX;
    let state = layout.required("state")?;
    let stored_names = layout.labels(Set::IdleState);
    rule(Logger::IsWitness, move |cpu, record| {
        let state = record.code(Set::IdleState, state)?;
        if matches!(state.value, SHALLOWEST | AWAKE) {
            record.say(Activity::IdleState(None));
            return Some(());
        }
        cpu.name_code(record, state, |_| {
            let is_named = stored_names.contains_key(&state.value.into());
            (!is_named).then(|| format!("idle state {}", state.value))
        });
        record.say(Activity::IdleState(Some(state)));
        Some(())
    })
}
