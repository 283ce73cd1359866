//! What the trace could not have shown. "No alarm" means nothing without this.

use hvtrace_engine::{DelayKind, Duration, Proviso};
use hvtrace_model::{Topic, Totals, counted};

use super::Reporter;
use crate::why::rows::BlindSpot;
use crate::why::worst::Tally;

/// The topics that show a kind of cause, each with its name for scripts and for people.
const TOPICS: [(Topic, &str, &str); 9] = [
    (Topic::Exits, "exit", "slow exits"),
    (Topic::VirtualInterrupts, "interrupt_latency", "late interrupts"),
    (Topic::Throttling, "throttled", "a CPU quota, except by inference"),
    (Topic::BlockRequests, "disk", "slow disks"),
    (Topic::Memory, "memory", "reclaim of memory"),
    (Topic::Pauses, "paused", "who paused a VM"),
    (Topic::SleepStacks, "kernel_wait", "where in the kernel a vCPU slept"),
    (Topic::IdleStates, "idle_exit", "slow wake-ups from deep idle"),
    (Topic::Timers, "timer_latency", "late timers"),
];

fn grave(kind: &'static str, subject: &'static str, text: String) -> BlindSpot {
    BlindSpot { kind, text, subject, is_grave: true }
}

impl BlindSpot {
    /// The kind of the one that says that a question selects nothing.
    pub(in crate::why) const FILTERS: &str = "filters";
}

impl Reporter<'_> {
    pub(super) fn blind_spots(&self, totals: &Totals) -> Vec<BlindSpot> {
        let mut spots = Vec::new();
        spots.extend(self.lack_of_choice());
        spots.extend(self.lack_of_rate());
        spots.extend(self.lack_of_scheduler());
        spots.extend(self.lack_of_entries());
        spots.extend(self.lack_of_cpus());
        spots.extend(self.unproven_exits());
        spots.extend(self.unproven_io());
        if totals.sum(|tally| tally.gaps) > 0 {
            let text = "Events were lost, and delays may have gone with them. Record with larger buffers or fewer events.";
            spots.push(grave("lost_events", "delays where events were lost", text.into()));
        }
        let has_vcpus = self.machine.tasks().any(|(id, _)| self.machine.is_vcpu(id));
        let has_guests = self.machine.systems().any(|(_, system)| system.host().is_some());
        for (topic, kind, subject) in TOPICS {
            let applies = match topic {
                Topic::Timers => !has_vcpus || has_guests,
                Topic::Exits => !self.machine.lacks_entries(),
                Topic::VirtualInterrupts
                | Topic::Pauses
                | Topic::SleepStacks
                | Topic::BlockRequests => has_vcpus,
                _ => true,
            };
            if let Some(remedy) = self.remedy_for_lack_of(topic).filter(|_| applies) {
                let text = format!("The trace cannot show {subject}. {remedy}");
                spots.push(BlindSpot { kind, text, subject, is_grave: false });
            }
        }
        spots.sort_by_key(|spot| !spot.is_grave);
        spots
    }

    /// `None` if the topic was recorded, or no source has such events.
    fn remedy_for_lack_of(&self, topic: Topic) -> Option<String> {
        let how = self.trace.how_to_enable(topic).filter(|_| !self.machine.records(topic))?;
        Some(match self.trace.sources().iter().find_map(|source| source.unavailable.get(&topic)) {
            Some(reason) => format!("The recorder could not switch that on: {reason}."),
            None => format!("For that, {how}."),
        })
    }

    /// A mistyped name must not give an all-clear.
    fn lack_of_choice(&self) -> Option<BlindSpot> {
        let question = self.gathered.question;
        let names_tasks = question.vcpu.is_some() || !question.selector.vms.is_all();
        let mut tasks = self.machine.tasks();
        let whole_trace = self.machine.start().until(self.machine.now() + Duration::of(1));
        let subject = if names_tasks && !tasks.any(|(id, _)| question.chooses(self.machine, id)) {
            "vCPU or thread that fits the filters"
        } else if question.period().within(whole_trace).is_empty() {
            "time that fits the filters"
        } else if !question.selector.lanes(self.trace).contains(&true) && question.is_narrowed() {
            "CPU that fits the filters"
        } else {
            return None;
        };
        Some(grave(BlindSpot::FILTERS, subject, format!("The trace has no {subject}.")))
    }

    fn lack_of_rate(&self) -> Option<BlindSpot> {
        let text = "The trace has no clock rate, so no delay was judged.";
        self.gathered
            .threshold
            .is_none()
            .then(|| grave("clock_rate", "how long any delay is", text.into()))
    }

    fn lack_of_scheduler(&self) -> Option<BlindSpot> {
        if let Some(remedy) = self.remedy_for_lack_of(Topic::Scheduling) {
            let text = format!(
                "The trace has no scheduler events, so it cannot show who waited for a CPU, or why. {remedy}"
            );
            return Some(grave("scheduler", "waits for a CPU", text));
        }
        // A source that lists what it recorded would have listed these.
        let mut sources = self.trace.sources().iter();
        let is_listed = sources.any(|source| source.recorded.contains(&Topic::Scheduling));
        let tasks = self.machine.tasks().map(|(id, _)| id);
        let mut unwoken = tasks.filter(|&id| self.machine.habits(id).has_run_unwoken());
        let matters = is_listed && unwoken.any(|task| self.is_about(task, DelayKind::WakeLatency));
        let remedy = self.remedy_for_lack_of(Topic::Wakeups).filter(|_| matters)?;
        let text = format!(
            "The trace has no wake-ups, so it cannot show how long a woken task waited for a CPU. {remedy}"
        );
        Some(grave("wakeups", "waits after a wake-up", text))
    }

    fn lack_of_entries(&self) -> Option<BlindSpot> {
        let how =
            self.trace.how_to_enable(Topic::Exits).filter(|_| self.machine.lacks_entries())?;
        let text = format!(
            "The trace has exits but no entries, so it cannot show how long any exit took. For that, {how}."
        );
        Some(grave("entries", "how long exits took", text))
    }

    fn lack_of_cpus(&self) -> Option<BlindSpot> {
        let unproven = self.unproven(Proviso::CpusTraced, None);
        let lacks_cpus = self.machine.systems().any(|(_, system)| system.lacks_cpus());
        if !lacks_cpus && unproven.durations.count() == 0 {
            return None;
        }
        let mut text =
            "Some CPUs were not traced, and a task may have run there while it seemed to wait."
                .to_owned();
        if unproven.alarms > 0 {
            text += &format!(" That leaves {} unproven.", self.long_ones(&unproven, "wait"));
        }
        Some(grave("cpus", "work on CPUs that were not traced", text + " Record every CPU."))
    }

    fn unproven_exits(&self) -> Option<BlindSpot> {
        let unproven = self.unproven(Proviso::SleepsShown, Some(DelayKind::LongExit));
        (unproven.alarms > 0).then(|| {
            let exits = self.long_ones(&unproven, "exit");
            let text = format!("The guest may have asked to sleep, or to stop, in {exits}, and the trace does not say. Log the scheduler's switches, or class the exits in which a guest rests as halts.");
            grave("sleeps", "whether long exits were sleeps", text)
        })
    }

    fn unproven_io(&self) -> Option<BlindSpot> {
        let unproven = self.unproven(Proviso::RequestShown, None);
        if unproven.alarms == 0 {
            return None;
        }
        let slept = format!(
            "A VM's worker slept from a kick until its interrupt, in {}.",
            self.long_ones(&unproven, "wait")
        );
        Some(match self.remedy_for_lack_of(Topic::BlockRequests) {
            Some(remedy) => {
                let text = format!(
                    "{slept} That is a slow disk, or a queue that waits for input. The trace has no block requests to tell by. {remedy}"
                );
                grave("io_latency", "what a VM's worker slept for", text)
            }
            None => {
                let text = format!(
                    "{slept} No disk of this host worked for it, so that is a queue that waits for input, or remote storage."
                );
                BlindSpot {
                    kind: "io_latency",
                    text,
                    subject: "slow remote storage",
                    is_grave: false,
                }
            }
        })
    }

    /// The delays, of one kind or of any, that would count if the trace bore out `proviso`.
    fn unproven(&self, proviso: Proviso, kind: Option<DelayKind>) -> Tally {
        let mut all = Tally::default();
        for (key, tally) in self.unproven_tallies() {
            if key.proviso == Some(proviso) && kind.is_none_or(|kind| kind == key.kind) {
                all.merge(tally);
            }
        }
        all
    }

    /// `3 waits of up to 12.0 ms`.
    fn long_ones(&self, tally: &Tally, noun: &str) -> String {
        let longest = self.names.scale(self.duration).time.spelled(tally.durations.max());
        format!("{} of up to {longest}", counted(tally.alarms, noun))
    }
}
