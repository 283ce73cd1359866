//! An event's id is the low 15 bits of its slots' header: five of class, ten of event.

pub const COUNT: usize = 1 << 15;

pub const CONTROL: u32 = 1;
pub const CALL: u32 = 2;
pub const INTERRUPT: u32 = 3;
/// Threads and processes.
pub const TASK: u32 = 4;
pub const SYSTEM: u32 = 5;
pub const USER: u32 = 6;
pub const COMM: u32 = 7;
pub const QUIP: u32 = 8;
pub const SEC: u32 = 9;
pub const QVM: u32 = 10;
pub const PMU: u32 = 11;

#[inline(always)]
pub const fn new(class: u32, event: u32) -> u32 {
    class << 10 | event
}

#[inline(always)]
pub const fn class(id: u32) -> u32 {
    id >> 10
}

#[inline(always)]
pub const fn event(id: u32) -> u32 {
    id & 0x3ff
}

/// Parts of a kernel call's event.
pub const CALL_NUMBER: u32 = 0x7f;
pub const CALL_EXIT: u32 = 0x80;
pub const CALL_INTERRUPTED: u32 = 0x100;
/// In calls and system events: pointers and lengths have 64 bits.
pub const WIDE_POINTERS: u32 = 0x200;

pub const TIME: u32 = new(CONTROL, 1);
pub const BUFFER: u32 = new(CONTROL, 2);
pub const BUFFER_END: u32 = new(CONTROL, 4);
pub const DROPPED: u32 = new(CONTROL, 8);

pub const INT_ENTR: u32 = new(INTERRUPT, 1);
pub const INT_EXIT: u32 = new(INTERRUPT, 2);
pub const INT_HANDLER_ENTR: u32 = new(INTERRUPT, 3);
pub const INT_HANDLER_EXIT: u32 = new(INTERRUPT, 4);
pub const INT_ENTR_64: u32 = new(INTERRUPT, 5);
pub const INT_HANDLER_ENTR_64: u32 = new(INTERRUPT, 6);
pub const INT_DELIVER: u32 = new(INTERRUPT, 7);

/// A thread's event is its new state.
pub const THDEAD: u32 = new(TASK, 0);
pub const THRUNNING: u32 = new(TASK, 1);
pub const THREADY: u32 = new(TASK, 2);
pub const THSTOPPED: u32 = new(TASK, 3);
pub const THCREATE: u32 = new(TASK, 24);
pub const THDESTROY: u32 = new(TASK, 25);
pub const LAST_STATE: u32 = new(TASK, 62);
pub const PROCCREATE: u32 = new(TASK, 64);
pub const PROCDESTROY: u32 = new(TASK, 128);
pub const PROCCREATE_NAME: u32 = new(TASK, 192);
pub const PROCDESTROY_NAME: u32 = new(TASK, 256);
pub const PROCTHREAD_NAME: u32 = new(TASK, 320);

pub const FUNC_ENTER: u32 = new(SYSTEM, 10);
pub const FUNC_EXIT: u32 = new(SYSTEM, 11);
pub const IPI: u32 = new(SYSTEM, 16);
pub const TIMER: u32 = new(SYSTEM, 18);
pub const PROFILE: u32 = new(SYSTEM, 20);
pub const IST_ATTACH: u32 = new(SYSTEM, 29);
pub const IST_DETACH: u32 = new(SYSTEM, 30);
pub const SEND_IPI: u32 = new(SYSTEM, 32);

pub const SND_MESSAGE: u32 = new(COMM, 0);
pub const SND_PULSE: u32 = new(COMM, 1);
pub const REC_MESSAGE: u32 = new(COMM, 2);
pub const REC_PULSE: u32 = new(COMM, 3);
pub const REPLY_MESSAGE: u32 = new(COMM, 10);
pub const MSG_ERROR: u32 = new(COMM, 11);

pub const GUEST_ENTER: u32 = new(QVM, 0);
pub const GUEST_EXIT: u32 = new(QVM, 1);
pub const GUEST_CYCLES: u32 = new(QVM, 7);
