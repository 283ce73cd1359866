//! The part of `summary`'s report that the page shows. On a large host the whole is megabytes.

use hvtrace_analysis::Distribution;
use hvtrace_analysis::summary::{CallRow, CpuRow, ExitRow, Report, VirqRow};
use hvtrace_model::{TaskKind, Ticks};
use serde::Serialize;

use crate::findings::{Caveat, Party, TracksByLabel};
use crate::index::Layout;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Statistics {
    duration: Ticks,
    events: u64,
    lost: u64,
    gaps: u64,
    /// The physical ones.
    cpus: Vec<CpuTime>,
    /// Every vCPU, and the other tasks that ran or wanted to.
    tasks: Vec<TaskTime>,
    /// These four come with the greatest total first.
    exits: Vec<Handled>,
    calls: Vec<Handled>,
    interrupts: Vec<Handled>,
    virtual_interrupts: Vec<Handled>,
    caveats: Vec<Caveat>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CpuTime {
    cpu: u32,
    guest: Ticks,
    hypervisor: Ticks,
    host: Ticks,
    idle: Ticks,
    unknown: Ticks,
    switches: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TaskTime {
    task: Party,
    is_vcpu: bool,
    running: Ticks,
    runnable: Ticks,
    blocked: Ticks,
    offline: Ticks,
    unknown: Ticks,
    wake_latency: Option<Times>,
}

/// How long some things took.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Times {
    total: Ticks,
    p50: Ticks,
    p99: Ticks,
    max: Ticks,
}

/// The exits, calls or interrupts of one name.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Handled {
    name: String,
    count: u64,
    /// For exits, in the hypervisor. `null` if the trace does not time them.
    times: Option<Times>,
    /// The further time that exits spent in the VMM.
    in_vmm: Ticks,
}

impl Statistics {
    pub fn new(report: &Report, layout: &Layout) -> Self {
        let tracks = TracksByLabel::new(layout);
        let end = layout.offset(report.start).saturating_add(report.duration);
        let mut tasks = Vec::new();
        for row in &report.vcpus {
            let states = row.states;
            let is_vcpu = row.kind == TaskKind::Vcpu;
            if is_vcpu || states.running > 0 || states.runnable > 0 {
                tasks.push(TaskTime {
                    task: Party { label: row.label.clone(), track: tracks.find(&row.label, end) },
                    is_vcpu,
                    running: states.running,
                    runnable: states.runnable,
                    blocked: states.blocked,
                    offline: states.offline,
                    unknown: states.unknown,
                    wake_latency: Times::of(&row.wake_latency),
                });
            }
        }
        Self {
            duration: report.duration,
            events: report.events,
            lost: report.lost.saturating_sub(report.lost_before),
            gaps: report.gaps,
            cpus: report.cpus.iter().filter(|row| row.physical).map(CpuTime::from).collect(),
            tasks,
            exits: report.exits.iter().map(Handled::from).collect(),
            calls: report.calls.iter().map(Handled::from).collect(),
            interrupts: report.interrupts.iter().map(Handled::from).collect(),
            virtual_interrupts: report.virtual_interrupts.iter().map(Handled::from).collect(),
            caveats: report.caveats.iter().map(Caveat::from).collect(),
        }
    }
}

impl From<&CpuRow> for CpuTime {
    fn from(row: &CpuRow) -> Self {
        Self {
            cpu: row.cpu,
            guest: row.time.guest,
            hypervisor: row.time.hypervisor,
            host: row.time.host,
            idle: row.time.idle,
            unknown: row.time.unknown,
            switches: row.switches,
        }
    }
}

impl Times {
    fn of(all: &Distribution) -> Option<Self> {
        (all.count > 0).then_some(Self {
            total: all.total,
            p50: all.p50,
            p99: all.p99,
            max: all.max,
        })
    }

    fn of_calls(row: &CallRow) -> Option<Self> {
        Some(Self { total: row.total?, p50: row.p50?, p99: row.p99?, max: row.max? })
    }
}

impl Handled {
    fn new(name: &str, count: u64, times: Option<Times>) -> Self {
        Self { name: name.into(), count, times, in_vmm: 0 }
    }
}

impl From<&ExitRow> for Handled {
    fn from(row: &ExitRow) -> Self {
        let exits = Self::new(&row.reason, row.time.count, Times::of(&row.time));
        Self { in_vmm: row.user_space, ..exits }
    }
}

impl From<&CallRow> for Handled {
    fn from(row: &CallRow) -> Self {
        Self::new(&row.label(), row.count, Times::of_calls(row))
    }
}

impl From<&VirqRow> for Handled {
    fn from(row: &VirqRow) -> Self {
        Self::new(&row.name, row.injected.max(row.taken), Times::of(&row.latency))
    }
}
