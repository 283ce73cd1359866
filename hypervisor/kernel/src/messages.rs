//! Messages of one word between threads: send, receive, reply.
//!
//! A call that has to wait blocks its thread, and is repeated when that runs again. A server does
//! not inherit its client's priority.

use crate::cpu::{Cpu, NEVER};
use crate::vcpu::{State, Vcpu};
use crate::vm::{self, Vm};
use arrayvec::ArrayVec;
use core::cmp::Reverse;
use hvtrace::{ANY_THREAD, kernel};
use hvtrace_arm::{CallError, ev};
use hypervisor_abi::pct::{Kind, MAX_PARTITIONS, MAX_VCPUS};
use spin::mutex::SpinMutex;

const WORD_BYTES: u32 = 8;

/// `None` if the caller has to wait.
type Outcome = Option<Result<u64, CallError>>;

struct Message {
    token: u32,
    client: &'static Vm,
    thread: u16,
    server: &'static Vm,
    /// The request, and then the reply.
    word: u64,
    step: Step,
}

#[derive(PartialEq)]
enum Step {
    Sent,
    /// By this thread of the server.
    Received(u16),
    Replied,
}

struct Exchange {
    /// Oldest first. A thread has one at most.
    messages: ArrayVec<Message, { MAX_PARTITIONS * MAX_VCPUS }>,
    /// For each partition, a bit for each thread that waits to receive.
    receivers: [u8; MAX_PARTITIONS],
    tokens: u32,
}

static EXCHANGE: SpinMutex<Exchange> =
    SpinMutex::new(Exchange { messages: ArrayVec::new_const(), receivers: [0; _], tokens: 0 });

impl Message {
    fn is_from(&self, vcpu: &Vcpu) -> bool {
        (self.client.id, self.thread) == (vcpu.vm.id, vcpu.number)
    }

    fn is_for(&self, vcpu: &Vcpu, step: Step) -> bool {
        self.server.id == vcpu.vm.id && self.step == step
    }

    fn is_over(&self) -> bool {
        self.step == Step::Replied || self.server.is_stopped()
    }

    fn sender(&self) -> (u32, u32) {
        (self.client.id.into(), self.thread.into())
    }
}

pub fn send(cpu: &mut Cpu, vcpu: &mut Vcpu, server: u64, word: u64) -> Outcome {
    let mut exchange = EXCHANGE.lock();
    if let Some(index) = exchange.messages.iter().position(|it| it.is_from(vcpu) && it.is_over()) {
        let Message { step, word, .. } = exchange.messages.remove(index);
        return Some(if step == Step::Replied {
            Ok(word)
        } else {
            Err(CallError::InvalidParameter)
        });
    }
    let can_serve =
        |vm: &&Vm| u64::from(vm.id) == server && vm.kind != Kind::Vm && !vm.is_stopped();
    let Some(server) = vm::all().iter().find(can_serve) else {
        return Some(Err(CallError::InvalidParameter));
    };
    exchange.tokens = exchange.tokens.wrapping_add(1);
    let (token, client, thread, pid) =
        (exchange.tokens, vcpu.vm, vcpu.number, u32::from(server.id));
    trace!(
        cpu.tracer,
        of = [vcpu.ids(), (pid, ANY_THREAD)],
        kernel::ev::message_send(token, pid, 0, WORD_BYTES)
    );
    exchange.messages.push(Message { token, client, thread, server, word, step: Step::Sent });
    let receivers = core::mem::take(&mut exchange.receivers[server.index]);
    (0..MAX_VCPUS as u16).filter(|n| receivers >> n & 1 != 0).for_each(|n| rouse(cpu, server, n));
    vcpu.block(cpu, State::WaitingForReply, NEVER);
    None
}

pub fn receive(cpu: &mut Cpu, vcpu: &mut Vcpu) -> Outcome {
    let Exchange { messages, receivers, .. } = &mut *EXCHANGE.lock();
    if messages.iter().any(|it| it.is_for(vcpu, Step::Received(vcpu.number))) {
        return Some(Err(CallError::Denied));
    }
    let waiting = messages.iter_mut().filter(|it| it.is_for(vcpu, Step::Sent));
    let Some(message) = waiting.min_by_key(|it| Reverse(it.client.config.priority)) else {
        receivers[vcpu.vm.index] |= 1 << vcpu.number;
        vcpu.block(cpu, State::WaitingForMessage, NEVER);
        return None;
    };
    message.step = Step::Received(vcpu.number);
    let (pid, tid) = message.sender();
    trace!(
        cpu.tracer,
        of = [vcpu.ids(), (pid, tid)],
        kernel::ev::message_receive(message.token, pid, tid, WORD_BYTES)
    );
    Some(Ok(message.word))
}

pub fn reply(cpu: &mut Cpu, vcpu: &Vcpu, word: u64) -> Result<u64, CallError> {
    let messages = &mut EXCHANGE.lock().messages;
    let held = messages.iter_mut().find(|it| it.is_for(vcpu, Step::Received(vcpu.number)));
    let message = held.ok_or(CallError::Denied)?;
    (message.step, message.word) = (Step::Replied, word);
    let (pid, tid) = message.sender();
    trace!(
        cpu.tracer,
        of = [vcpu.ids(), (pid, tid)],
        kernel::ev::message_reply(message.token, pid, tid, 0)
    );
    if !message.client.is_stopped() {
        rouse(cpu, message.client, message.thread);
    }
    Ok(0)
}

/// Whether a thread that is blocked here can go on.
pub fn ends_wait(vcpu: &Vcpu) -> bool {
    let Exchange { messages, receivers, .. } = &mut *EXCHANGE.lock();
    if vcpu.state == State::WaitingForReply {
        return messages.iter().any(|it| it.is_from(vcpu) && it.is_over());
    }
    receivers[vcpu.vm.index] >> vcpu.number & 1 == 0
}

/// The thread's own CPU wakes it. Logged here too, the wake-up shows who is behind it.
fn rouse(cpu: &mut Cpu, vm: &Vm, thread: u16) {
    trace!(cpu.tracer, ev::vcpu_wake(vm.id, thread));
    cpu.notify(vm.vcpus[usize::from(thread)].cpu);
}
