//! Each kernel or hypervisor of the trace: how it behaves, and how much of it the trace shows.

use hvtrace_model::{Hosting, SchedulerRules, Source, SystemId, TaskKind, Topic};
use serde::{Deserialize, Serialize};

use crate::time::Moment;

/// What the machine needs to know of a source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SourceTraits {
    pub system: SystemId,
    pub default_kind: TaskKind,
    pub can_schedule: bool,
    pub can_enter_guests: bool,
    pub can_pass_messages: bool,
}

/// One kernel or hypervisor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct System {
    name: Option<String>,
    host: Option<Hosting>,
    rules: SchedulerRules,
    lacks_cpus: bool,
    /// A bit for each topic that a reader vouches for, and for each that an activity has shown.
    declared: u32,
    seen: u32,
    has_changed_state: bool,
    has_entered_guest: bool,
    has_exit_without_entry: bool,
    has_ended_halt: bool,
    /// Open gaps that may hide a change of any task's state.
    open_gaps: u32,
    /// Until then some CPU's records had been overwritten, which hides as much as a gap.
    overwritten_until: Moment,
    last_gap_end: Moment,
}

fn bit(topic: Topic) -> u32 {
    1 << topic as u32
}

impl System {
    /// What to call it beside others.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Where it runs, if it is a guest of another system in the trace.
    #[inline]
    pub fn host(&self) -> Option<&Hosting> {
        self.host.as_ref()
    }

    /// How its scheduler behaves.
    #[inline]
    pub fn rules(&self) -> &SchedulerRules {
        &self.rules
    }

    /// Whether some of its CPUs are known not to have been recorded.
    pub fn lacks_cpus(&self) -> bool {
        self.lacks_cpus
    }

    /// Whether the events of `topic` were recorded, as far as is known by now.
    #[inline]
    pub fn records(&self, topic: Topic) -> bool {
        (self.declared | self.seen) & bit(topic) != 0
    }

    /// Whether changes of run state are recorded, and not only the cost of switches.
    #[inline]
    pub(crate) fn shows_states(&self) -> bool {
        self.has_changed_state || self.declares(Topic::Scheduling)
    }

    #[inline]
    pub(crate) fn note_state_change(&mut self) {
        self.has_changed_state = true;
        self.note(Topic::Scheduling);
    }

    /// Whether its reader vouches that every event of `topic` was recorded.
    #[inline]
    pub(crate) fn declares(&self, topic: Topic) -> bool {
        self.declared & bit(topic) != 0
    }

    /// Whether exits were recorded without the entries that end them.
    #[inline]
    pub fn lacks_entries(&self) -> bool {
        self.has_exit_without_entry && !self.has_entered_guest
    }

    #[inline]
    pub(crate) fn shows_entries(&self) -> bool {
        self.has_entered_guest || self.declares(Topic::Exits)
    }

    pub(crate) fn shows_halt_ends(&self) -> bool {
        self.has_ended_halt
    }

    /// Whether records that are missing now could change any task's state.
    /// Until when some CPU's records had been overwritten, while others' were kept.
    pub fn overwritten_until(&self) -> Moment {
        self.overwritten_until
    }

    #[inline]
    pub(crate) fn is_blind(&self, now: Moment) -> bool {
        self.is_in_gap() || now < self.overwritten_until
    }

    #[inline]
    pub(crate) fn is_in_gap(&self) -> bool {
        self.open_gaps > 0
    }

    #[inline]
    pub(crate) fn last_gap_end(&self) -> Moment {
        self.last_gap_end
    }

    #[inline]
    pub(crate) fn note(&mut self, topic: Topic) {
        self.seen |= bit(topic);
    }

    #[inline]
    pub(crate) fn note_entry(&mut self) {
        self.has_entered_guest = true;
        self.note(Topic::Exits);
    }

    pub(crate) fn note_exit_without_entry(&mut self) {
        self.has_exit_without_entry = true;
    }

    pub(crate) fn note_halt_end(&mut self) {
        self.has_ended_halt = true;
    }

    pub(crate) fn note_overwritten(&mut self, until: Moment) {
        self.overwritten_until = self.overwritten_until.max(until);
    }

    pub(crate) fn open_gap(&mut self) {
        self.open_gaps += 1;
    }

    pub(crate) fn close_gap(&mut self, now: Moment, hid_scheduler: bool) {
        self.last_gap_end = now;
        self.open_gaps = self.open_gaps.saturating_sub(hid_scheduler.into());
    }

    fn declare(&mut self, source: &Source) {
        self.name = source.system.name.clone().or(self.name.take());
        self.host = source.system.host.clone().or(self.host.take());
        self.lacks_cpus |= source.lacks_cpus;
        for &topic in &source.recorded {
            self.declared |= bit(topic);
        }
        // A VMM's own events share the system of its kernel, but say nothing of the scheduler.
        if source.scheduler != SchedulerRules::default() {
            self.rules = source.scheduler;
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Systems {
    by_id: Vec<System>,
    sources: Vec<SourceTraits>,
}

impl Systems {
    pub fn declare(&mut self, sources: &[Source]) {
        self.sources.clear();
        for source in sources {
            let system = source.system.id;
            let host = source.system.host.as_ref().map_or(system, |host| host.system);
            let needed = usize::from(system.max(host).0) + 1;
            self.by_id.resize_with(self.by_id.len().max(needed), System::default);
            self.get_mut(system).declare(source);

            let can_show = |topic| source.topics.contains_key(&topic);
            self.sources.push(SourceTraits {
                system,
                default_kind: source.default_kind,
                can_schedule: can_show(Topic::Scheduling) || can_show(Topic::Wakeups),
                can_enter_guests: can_show(Topic::Exits),
                can_pass_messages: can_show(Topic::Messages),
            });
        }
    }

    pub fn source_count(&self) -> usize {
        self.sources.len()
    }

    #[inline]
    pub fn source(&self, index: usize) -> SourceTraits {
        self.sources[index]
    }

    #[inline]
    pub fn get(&self, id: SystemId) -> &System {
        &self.by_id[usize::from(id.0)]
    }

    #[inline]
    pub fn get_mut(&mut self, id: SystemId) -> &mut System {
        &mut self.by_id[usize::from(id.0)]
    }

    pub fn iter(&self) -> impl Iterator<Item = (SystemId, &System)> {
        (0..=u16::MAX).map(SystemId).zip(&self.by_id)
    }
}
