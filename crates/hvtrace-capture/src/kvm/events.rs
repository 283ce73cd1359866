//! The kernel's events as switches, and which of them a recording takes.

use std::path::{Path, PathBuf};

use hvtrace_formats::linux::{KnownEvent, Preset, known_event};

use super::{probes, proc, stacks, tracefs};
use crate::{Filter, Provider, Result, Switch};

/// The systems that are groups. Users may give a group by its number, so add only at the end.
const GROUPS: [&str; 13] = [
    "kvm",
    "sched",
    "irq",
    "irq_vectors",
    "task",
    "block",
    "vmscan",
    "compaction",
    "signal",
    "cgroup",
    "power",
    "timer",
    "kvm_hv",
];

/// Switches of ours in the group `sched`, for what the kernel has no ready-made event.
const EXTRAS: [&str; 2] = [probes::THROTTLE, stacks::EVENT];

/// Which defaults apply.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scope {
    pub kvm: bool,
    pub linux: bool,
}

impl Scope {
    fn takes(self, event: &KnownEvent) -> bool {
        (self.kvm && event.is_default(Preset::Kvm))
            || (self.linux && event.is_default(Preset::Linux))
    }
}

/// The kernel's filter for an event of which only some occurrences tell anything.
pub(super) fn kernel_filter(system: &str, name: &str) -> Option<&'static str> {
    known_event(system, name)?.filter
}

/// What a recording takes.
pub(super) struct Choice<'a> {
    /// The system and name of each of the kernel's own events.
    pub events: Vec<(&'a str, &'a str)>,
    pub throttling: bool,
    pub stacks: bool,
}

impl Choice<'_> {
    pub fn has(&self, event: &str) -> bool {
        self.events.iter().any(|&(_, name)| name == event)
    }
}

/// The groups and events of a kernel whose `available_events` has this text.
pub(super) fn switches(available: &str, scope: Scope) -> Provider {
    let mut provider = Provider { mask: (1 << GROUPS.len()) - 1, ..Provider::default() };
    for (number, name) in (0..).zip(GROUPS) {
        provider.groups.push(Switch { name: name.into(), number, group: None, enabled: true });
    }
    let events = available.lines().filter_map(|line| line.split_once(':'));
    // Another recording could not remove its probes while we had them on.
    let events = events.filter(|(system, _)| !system.starts_with(probes::SYSTEM_PREFIX));
    for (number, (system, name)) in (0..).zip(events.chain(EXTRAS.map(|name| ("sched", name)))) {
        let is_default = known_event(system, name).is_some_and(|event| scope.takes(event));
        let enabled = is_default || EXTRAS.contains(&name);
        let group = Some(system.into());
        provider.events.push(Switch { name: name.into(), number, group, enabled });
    }
    provider
}

/// Applies `filter` to the defaults. An event of a system that is no group has no group to obey.
pub(super) fn choose<'a>(provider: &'a Provider, filter: &Filter) -> Choice<'a> {
    let mask = filter.mask(provider);
    let mut choice = Choice { events: Vec::new(), throttling: false, stacks: false };
    for event in provider.events.iter().filter(|event| filter.enables(event)) {
        let system = event.group.as_deref().unwrap_or_default();
        let group = provider.groups.iter().find(|group| group.name == system);
        if group.is_some_and(|group| mask >> group.number & 1 == 0) {
            continue;
        }
        match (system, event.name.as_str()) {
            ("sched", probes::THROTTLE) => choice.throttling = true,
            ("sched", stacks::EVENT) => choice.stacks = true,
            other => choice.events.push(other),
        }
    }
    // A stack is taken at a switch, and means nothing without it.
    choice.stacks &= choice.has("sched_switch");
    choice
}

/// Lets KVM's events through for one VM alone. The scheduler's tell who kept that VM waiting.
pub(super) struct VmFilter {
    file: PathBuf,
    pid: u32,
    /// The threads that pass.
    tids: Vec<u32>,
}

impl VmFilter {
    pub fn new(instance: &Path, pid: u32) -> Result<Self> {
        let mut filter = Self { file: instance.join("events/kvm/filter"), pid, tids: Vec::new() };
        filter.update()?;
        Ok(filter)
    }

    /// Lets the VM's new threads pass too.
    pub fn update(&mut self) -> Result<()> {
        let tids = proc::tids(self.pid);
        if tids.iter().any(|tid| self.tids.binary_search(tid).is_err()) {
            tracefs::write(&self.file, &thread_filter(&tids))?;
            self.tids = tids;
        }
        Ok(())
    }
}

/// A kernel filter that takes the events of these threads, which are in order.
fn thread_filter(tids: &[u32]) -> String {
    // A filter has to fit in a page, so ever wider gaps are bridged until it does.
    const MOST_RANGES: usize = 64;
    let mut widest_gap = 1;
    while tids.windows(2).filter(|pair| pair[1] - pair[0] > widest_gap).count() >= MOST_RANGES {
        widest_gap *= 2;
    }
    let tests: Vec<_> = tids
        .chunk_by(|tid, next| next - tid <= widest_gap)
        .map(|run| format!("(common_pid>={}&&common_pid<={})", run[0], run[run.len() - 1]))
        .collect();
    tests.join("||")
}

#[cfg(test)]
mod tests {
    use super::*;

    const AVAILABLE: &str = "kvm:kvm_exit\nkvm:kvm_cpuid\nirq_vectors:local_timer_entry\n\
        xfs:plug\ntimer:hrtimer_start\nsched:sched_switch\nhvtrace_7:cfs_unthrottle\n";
    const KVM: Scope = Scope { kvm: true, linux: false };

    /// The names of what is recorded, with `!` for the probes and `^` for stacks.
    fn recorded(scope: Scope, groups: &str, events: &str) -> String {
        let provider = switches(AVAILABLE, scope);
        let filter = Filter {
            groups: groups.split_terminator(',').map(String::from).collect(),
            events: events.split_terminator(',').map(String::from).collect(),
            ..Filter::default()
        };
        filter.check(std::slice::from_ref(&provider)).unwrap();
        let choice = choose(&provider, &filter);
        let mut names: Vec<_> = choice.events.iter().map(|&(_, name)| name).collect();
        names.extend(choice.throttling.then_some("!"));
        names.extend(choice.stacks.then_some("^"));
        names.join(" ")
    }

    #[test]
    fn groups_and_events_change_the_defaults() {
        let cases = [
            ("", "", "kvm_exit local_timer_entry sched_switch ! ^"),
            ("kvm", "", "kvm_exit"),
            ("-irq*,-sched", "+kvm_*,+plug", "kvm_exit kvm_cpuid plug"),
            ("", "kvm:*,xfs:plug", "kvm_exit kvm_cpuid plug"),
            ("sched", "-cfs_throttle", "sched_switch ^"),
            ("sched", "-sched_switch", "!"),
            ("none", "all", "plug"),
        ];
        for (groups, events, expected) in cases {
            assert_eq!(recorded(KVM, groups, events), expected);
        }
    }

    #[test]
    fn linux_has_timers_in_place_of_kvm() {
        let linux = Scope { kvm: false, linux: true };
        assert_eq!(recorded(linux, "", ""), "local_timer_entry hrtimer_start sched_switch ! ^");
        assert_eq!(
            recorded(Scope { kvm: true, ..linux }, "kvm,timer", ""),
            "kvm_exit hrtimer_start"
        );
    }

    #[test]
    fn a_filter_of_many_threads_fits_in_a_page() {
        assert_eq!(
            thread_filter(&[7, 8, 20]),
            "(common_pid>=7&&common_pid<=8)||(common_pid>=20&&common_pid<=20)"
        );
        let scattered: Vec<_> = (0..2000).map(|n| n * n).collect();
        assert!((1..4096).contains(&thread_filter(&scattered).len()));
    }
}
