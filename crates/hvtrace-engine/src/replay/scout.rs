//! Looks at each lane's next activities shortly before their turn, and [warms](crate::warming) what
//! they will touch.

use std::collections::VecDeque;

use hvtrace_model::{Activity, RunState, Ticks};

use crate::ids::TaskId;
use crate::machine::Machine;
use crate::merge::{RunMerge, Tournament, Turn};
use crate::observer::Observer;
use crate::time::Moment;
use crate::warming::{Upcoming, WarmingStep};

/// The state of a smaller machine stays in the caches.
const FEWEST_TRACKS: usize = 32;
/// Memory arrives within about this many turns.
const TURNS_PER_STEP: u64 = 3;
/// How many turns before its own a track is first looked at.
const TURNS_AHEAD: u64 = 24;
/// The usual time between turns is measured over this many.
const TURNS_MEASURED: u64 = 1024;

pub(super) struct Scout {
    /// When to look at each track.
    alarms: Tournament,
    /// The trace's time that [`TURNS_AHEAD`] turns take.
    lead: Ticks,
    turns: u64,
    measured_since: Ticks,
    /// Each with the number of the turn in which it is due, earliest first.
    errands: VecDeque<(u64, Errand)>,
}

#[derive(Clone, Copy)]
enum Errand {
    ReadTrack { track: usize },
    FindTasks { track: usize },
    Warm(Upcoming),
}

impl Scout {
    /// `None` if there are too few tracks for it to pay.
    pub fn new(tracks: usize) -> Option<Self> {
        (tracks >= FEWEST_TRACKS).then(|| Self {
            alarms: Tournament::new((0..tracks).map(|_| None)),
            lead: Ticks::MAX,
            turns: 0,
            measured_since: 0,
            errands: VecDeque::new(),
        })
    }

    /// Call it after each turn.
    #[inline]
    pub fn look_ahead(
        &mut self,
        turn: Turn,
        merge: &RunMerge,
        machine: &Machine,
        out: &impl Observer,
    ) {
        self.count_turn(turn.time);
        // What a track needs so soon after its last turn was warmed for that one.
        let alarm = merge.due(turn.track).map(|due| due.saturating_sub(self.lead));
        if alarm.is_some_and(|alarm| alarm > turn.time) {
            self.alarms.replace(turn.track, alarm);
        }

        while let Some((track, _)) =
            self.alarms.winner_and_time().filter(|&(_, alarm)| alarm <= turn.time)
        {
            self.alarms.replace(track, None);
            merge.warm_place(track);
            self.plan(Errand::ReadTrack { track });
        }
        while let Some((_, errand)) = self.errands.pop_front_if(|(due, _)| *due <= self.turns) {
            match errand {
                Errand::ReadTrack { track } => {
                    merge.warm_activities(track);
                    machine.warm_lane(merge.head(track).origin.lane);
                    self.plan(Errand::FindTasks { track });
                }
                Errand::FindTasks { track } => self.find_tasks(track, merge, machine, out),
                Errand::Warm(upcoming) => self.warm(upcoming, machine, out),
            }
        }
    }

    #[inline]
    fn count_turn(&mut self, now: Ticks) {
        self.turns += 1;
        if self.turns.is_multiple_of(TURNS_MEASURED) {
            self.lead = (now - self.measured_since) / TURNS_MEASURED * TURNS_AHEAD;
            self.measured_since = now;
        }
    }

    #[inline]
    fn plan(&mut self, errand: Errand) {
        self.errands.push_back((self.turns + TURNS_PER_STEP, errand));
    }

    /// Starts on the lane's holder, and on the tasks that its next few activities wake or run.
    fn find_tasks(
        &mut self,
        track: usize,
        merge: &RunMerge,
        machine: &Machine,
        out: &impl Observer,
    ) {
        let Some(due) = merge.due(track) else { return };
        let lane = merge.head(track).origin.lane;
        let upcoming = |task: TaskId, lane| Upcoming {
            task,
            lane,
            exit: None,
            time: Moment::at(due),
            step: WarmingStep::Entries,
        };
        let holder = machine.current(lane);
        if let Some(holder) = holder {
            self.warm(upcoming(holder, Some(lane)), machine, out);
        }
        let mut last_key = None;
        for (_, activity) in merge.after_run(track) {
            let key = match *activity {
                Activity::Wake(task)
                | Activity::WakeByInterrupt(task)
                | Activity::State { task, to: RunState::Running, .. } => task,
                _ => continue,
            };
            if last_key.replace(key) != Some(key)
                && let Some(task) = machine.find_on(lane, key)
            {
                self.warm(upcoming(task, None), machine, out);
            }
        }
    }

    fn warm(&mut self, mut upcoming: Upcoming, machine: &Machine, out: &impl Observer) {
        if upcoming.step == WarmingStep::Lists {
            upcoming.exit = machine.open_exit(upcoming.task).and_then(|exit| exit.reason);
        }
        machine.warm(upcoming);
        out.warm(upcoming);
        let step = match upcoming.step {
            WarmingStep::Entries => WarmingStep::Lists,
            WarmingStep::Lists if upcoming.lane.is_none() => WarmingStep::InnerLists,
            WarmingStep::Lists | WarmingStep::InnerLists => return,
        };
        self.plan(Errand::Warm(Upcoming { step, ..upcoming }));
    }
}
