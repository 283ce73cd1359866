//! Follows a guest's I/O: from its kick, through a worker and the host's disk, to its interrupt.
//!
//! ```text
//! vCPU     kick                                      interrupt
//! worker     | waits | works |      sleeps      | works |
//! disk                      |----- request -----|
//! ```
//! No event ties an interrupt to a kick, so a kick counts only while the story is plain. Where it
//! is not, as with many requests in flight, each block request stands for itself.

use foldhash::HashMap;
use hvtrace_model::AddressSpace;
use serde::{Deserialize, Serialize};

use crate::facts::Delay;
use crate::ids::{CodeId, TaskId};
use crate::time::Moment;

/// A kick that leads to more requests or threads than this is a stream, and not one I/O.
const MOST_PER_KICK: usize = 16;
/// Far more than all the disks of a host can have in flight.
const MOST_REQUESTS: usize = 1 << 18;
const MOST_DOORBELLS: usize = 1 << 16;

pub type Doorbell = (AddressSpace, u64);

/// A request to a block device.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Request {
    pub device: CodeId,
    pub owner: TaskId,
    pub lane: usize,
    pub start: Moment,
    pub is_issued: bool,
    /// If not, it reads in or writes out memory, and the wait for it is a wait for that.
    pub is_io: bool,
}

/// A guest's write to a device, which a worker has yet to answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kick {
    pub vcpu: TaskId,
    pub lane: usize,
    pub start: Moment,
    pub doorbell: Doorbell,
    /// The worker that was kicked, then the threads that it has woken.
    pub threads: Vec<TaskId>,
    /// The delays that its finished requests would be by themselves.
    pub finished_requests: Vec<Delay>,
    in_flight: usize,
    /// When all its threads fell asleep, with no disk at work for it. A queue that waits for input
    /// looks like this, and so does a VMM that holds a request back.
    dormant_since: Option<Moment>,
}

impl Kick {
    pub fn new(vcpu: TaskId, worker: TaskId, doorbell: Doorbell, lane: usize, now: Moment) -> Self {
        Self {
            vcpu,
            lane,
            start: now,
            doorbell,
            threads: vec![worker],
            finished_requests: Vec::new(),
            in_flight: 0,
            dormant_since: None,
        }
    }

    pub fn worker(&self) -> TaskId {
        self.threads[0]
    }

    pub fn has_requests_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub fn is_dormant(&self) -> bool {
        self.dormant_since.is_some()
    }

    /// Whether an interrupt now would answer it. A worker may leave the injecting to a kernel
    /// thread, so it may have slept since `recently`.
    pub fn is_plain(&self, recently: Moment) -> bool {
        self.in_flight == 0 && self.dormant_since.is_none_or(|since| since >= recently)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Io {
    /// By device and position.
    requests: HashMap<(CodeId, u64), Request>,
    /// By worker.
    kicks: HashMap<TaskId, Kick>,
    /// The worker whose kick each involved thread works on.
    involved: HashMap<TaskId, TaskId>,
    /// Who has answered each vCPU's writes to each register.
    doorbells: HashMap<(TaskId, Doorbell), TaskId>,
}

/// Requests.
impl Io {
    pub fn add_request(&mut self, position: u64, request: Request) {
        if self.requests.len() == MOST_REQUESTS {
            self.requests.clear();
        }
        // One that was here before has been merged into another, and will never complete.
        self.requests.insert((request.device, position), request);
    }

    /// Marks a queued request as issued, and returns whether there was one.
    pub fn issue_queued(&mut self, device: CodeId, position: u64) -> bool {
        match self.requests.get_mut(&(device, position)) {
            Some(queued) if !queued.is_issued => {
                queued.is_issued = true;
                true
            }
            _ => false,
        }
    }

    pub fn owner_of_request(&self, device: CodeId, position: u64) -> Option<TaskId> {
        self.requests.get(&(device, position)).map(|request| request.owner)
    }

    pub fn remove_request(&mut self, device: CodeId, position: u64) -> Option<Request> {
        self.requests.remove(&(device, position))
    }

    pub fn forget_requests(&mut self) {
        self.requests.clear();
    }

    /// Takes the requests that a disk has not finished, oldest first.
    pub fn take_issued(&mut self) -> Vec<Request> {
        let mut issued: Vec<_> = self.requests.drain().map(|(_, request)| request).collect();
        issued.retain(|request| request.is_issued);
        issued.sort_by_key(|request| (request.start, request.owner, request.device));
        issued
    }
}

/// Kicks. Each method that ends one returns it.
impl Io {
    /// The kick that `thread` works on.
    #[inline]
    pub fn kick_of(&self, thread: TaskId) -> Option<&Kick> {
        if self.kicks.is_empty() { None } else { self.kicks.get(self.involved.get(&thread)?) }
    }

    fn kick_of_mut(&mut self, thread: TaskId) -> Option<&mut Kick> {
        self.kicks.get_mut(self.involved.get(&thread)?)
    }

    #[inline]
    pub fn worker_behind(&self, vcpu: TaskId, doorbell: Doorbell) -> Option<TaskId> {
        if self.doorbells.is_empty() {
            return None;
        }
        self.doorbells.get(&(vcpu, doorbell)).copied()
    }

    pub fn learn_doorbell(&mut self, kick: &Kick) {
        if self.doorbells.len() < MOST_DOORBELLS {
            self.doorbells.insert((kick.vcpu, kick.doorbell), kick.worker());
        }
    }

    pub fn begin_kick(&mut self, kick: Kick) {
        self.involved.insert(kick.worker(), kick.worker());
        self.kicks.insert(kick.worker(), kick);
    }

    pub fn end_kick(&mut self, thread: TaskId) -> Option<Kick> {
        let kick = self.kicks.remove(self.involved.get(&thread)?)?;
        for thread in &kick.threads {
            self.involved.remove(thread);
        }
        Some(kick)
    }

    /// `thread`, which works on a kick, hands work to `helper`.
    pub fn involve(&mut self, thread: TaskId, helper: TaskId) {
        if self.involved.contains_key(&helper) {
            return;
        }
        let Some(kick) = self.kick_of_mut(thread) else { return };
        if kick.threads.len() < MOST_PER_KICK {
            kick.threads.push(helper);
            let worker = kick.worker();
            self.involved.insert(helper, worker);
        }
    }

    pub fn note_dormant(&mut self, thread: TaskId, now: Moment) {
        if let Some(kick) = self.kick_of_mut(thread) {
            kick.dormant_since.get_or_insert(now);
        }
    }

    /// Counts a new request of `thread` to its kick. Ends the kick if the request cannot be its.
    pub fn attach_request(&mut self, thread: TaskId) -> Option<Kick> {
        let kick = self.kick_of_mut(thread)?;
        let was_served = kick.is_dormant() && !kick.finished_requests.is_empty();
        if was_served || kick.in_flight + kick.finished_requests.len() == MOST_PER_KICK {
            return self.end_kick(thread);
        }
        // If the kick lay dormant, the VMM was holding this request back.
        kick.dormant_since = None;
        kick.in_flight += 1;
        None
    }

    /// Gives a finished request to the kick that it was attached to. Returns it if there is none.
    pub fn finish_request(&mut self, thread: TaskId, delay: Delay) -> Option<Delay> {
        match self.kick_of_mut(thread) {
            Some(kick) if kick.in_flight > 0 && kick.start <= delay.period.start => {
                kick.in_flight -= 1;
                kick.finished_requests.push(delay);
                None
            }
            _ => Some(delay),
        }
    }

    /// Ends them all, oldest first.
    pub fn take_kicks(&mut self) -> Vec<Kick> {
        self.involved.clear();
        let mut kicks: Vec<_> = self.kicks.drain().map(|(_, kick)| kick).collect();
        kicks.sort_by_key(|kick| (kick.start, kick.worker()));
        kicks
    }

    /// Drops the references to tasks whose ids are about to be reused.
    pub fn retire(&mut self, is_gone: impl Fn(TaskId) -> bool) {
        self.requests.retain(|_, request| !is_gone(request.owner));
        self.doorbells.retain(|&(vcpu, _), worker| !is_gone(vcpu) && !is_gone(*worker));
        self.kicks.retain(|_, kick| {
            !is_gone(kick.vcpu) && !kick.threads.iter().any(|&thread| is_gone(thread))
        });
        self.involved.retain(|_, worker| self.kicks.contains_key(worker));
    }
}
