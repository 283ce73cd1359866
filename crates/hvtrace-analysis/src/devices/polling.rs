//! Finds loops in which a guest does nothing but wait for a register.
//!
//! A loop is up to eight accesses, one of them a read, that come round four times or more with
//! nothing between. Writes must repeat their values. So must reads, which tells a status register
//! from a FIFO; or, if they are 32 bits wide or more, creep upwards as a timer does. A loop that
//! writes counts only if a read changes at last: else it may be output, such as a row of spaces.
//!
//! ```text
//! W index 0xa, R data 0x80, W index 0xa, R data 0x80, ... W index 0xa, R data 0x00
//! `------------------- one loop; the read that differs ends it ------------------'
//! ```

use std::cmp::Reverse;
use std::collections::VecDeque;

use hvtrace_model::{DeviceId, Ticks};

const MAX_PERIOD: usize = 8;
const MIN_ROUNDS: usize = 4;
/// So many reads in a row, each with a new value, show a FIFO. Its runs of zeros are no waits.
const STREAM_READS: usize = 8;
/// A timer that is polled gains less than this between two reads.
const TIMER_STEP: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub device: DeviceId,
    /// Its place among all registers of all devices.
    pub register: usize,
    pub write: bool,
    pub is_wide: bool,
    pub value: u64,
    pub start: Ticks,
    pub end: Ticks,
}

impl Step {
    fn is_like(&self, earlier: &Self) -> bool {
        (self.register, self.write) == (earlier.register, earlier.write)
    }

    fn repeats(&self, earlier: &Self) -> bool {
        let gain = self.value.wrapping_sub(earlier.value);
        self.is_like(earlier) && (gain == 0 || !self.write && self.is_wide && gain < TIMER_STEP)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Loop {
    /// Accesses in each round.
    pub period: usize,
    pub accesses: u64,
    pub start: Ticks,
    pub end: Ticks,
    /// The read that it waited on: its register, and its first and last value.
    pub register: usize,
    pub first_value: u64,
    pub last_value: u64,
}

/// Follows the accesses of one vCPU.
#[derive(Default)]
pub(super) struct Poller {
    /// Newest first.
    recent: VecDeque<Step>,
    /// For each period, how many accesses in a row have repeated the one a period before.
    streaks: [usize; MAX_PERIOD],
    running: Option<Running>,
}

struct Running {
    /// The first round, oldest first.
    round: Vec<Step>,
    accesses: u64,
}

impl Poller {
    /// Takes the next access, and returns the loop that it ends.
    pub fn step(&mut self, step: Step) -> Option<Loop> {
        let mut ended = None;
        if let Some(running) = &mut self.running {
            let earlier = self.recent[running.round.len() - 1];
            let (repeats, is_answer) =
                (step.repeats(&earlier), !step.write && step.is_like(&earlier));
            if repeats || is_answer {
                running.accesses += 1;
                self.recent.pop_back();
                self.recent.push_front(step);
                return if repeats { None } else { self.end(Some(step.register)) };
            }
            ended = self.stop();
        }
        for (streak, earlier) in self.streaks.iter_mut().zip(&self.recent) {
            *streak = if step.repeats(earlier) { *streak + 1 } else { 0 };
        }
        self.recent.truncate(MAX_PERIOD * MIN_ROUNDS - 1);
        self.recent.push_front(step);
        let is_loop = |&period: &usize| {
            self.streaks[period - 1] >= period * (MIN_ROUNDS - 1)
                && self.recent.iter().take(period).any(|step| !step.write)
        };
        if let Some(period) = (1..=MAX_PERIOD).find(is_loop) {
            let accesses = period * MIN_ROUNDS;
            let round = self.recent.iter().take(accesses).rev().take(period).copied().collect();
            self.running = Some(Running { round, accesses: accesses as u64 });
        }
        ended
    }

    /// Whether the last accesses have drained data from one register.
    pub fn is_streaming(&self) -> bool {
        let pairs = self.recent.iter().zip(self.recent.iter().skip(1)).take(STREAM_READS - 1);
        let is_fresh = |(step, before): &(&Step, &Step)| {
            !step.write && step.is_like(before) && !step.repeats(before)
        };
        pairs.take_while(is_fresh).count() == STREAM_READS - 1
    }

    /// Whether one of the last few accesses went to `device`.
    pub fn touches(&self, device: DeviceId) -> bool {
        self.recent.iter().take(MAX_PERIOD).any(|step| step.device == device)
    }

    /// Something else happened: ends the loop, if there is one, and starts afresh.
    pub fn stop(&mut self) -> Option<Loop> {
        self.end(None)
    }

    fn end(&mut self, answered: Option<usize>) -> Option<Loop> {
        let ended = self.running.take().and_then(|Running { round, accesses }| {
            if answered.is_none() && round.iter().any(|step| step.write) {
                return None;
            }
            let reads = || round.iter().filter(|step| !step.write);
            let latest = |first: &Step| self.recent.iter().find(|step| step.is_like(first));
            // Of several reads: the one that changed at last, else one that never did, on the
            // device that the loop uses most; else any.
            let first = reads().find(|step| Some(step.register) == answered);
            let is_steady =
                |step: &&Step| latest(step).is_some_and(|last| last.value == step.value);
            let company =
                |step: &&Step| Reverse(round.iter().filter(|it| it.device == step.device).count());
            let first = first
                .or_else(|| reads().filter(is_steady).min_by_key(company))
                .or(reads().next())?;
            Some(Loop {
                period: round.len(),
                accesses,
                start: round[0].start,
                end: self.recent.front()?.end,
                register: first.register,
                first_value: first.value,
                last_value: latest(first)?.value,
            })
        });
        self.recent.clear();
        self.streaks = [0; MAX_PERIOD];
        ended
    }
}
