//! Events that any kernel can log, with their meanings: `summary` and `why` need nothing more.
//!
//! ```
//! use core::sync::atomic::AtomicU32;
//! use hvtrace::kernel::{self, TaskKind, ThreadState, ev};
//! use hvtrace::{Config, Geometry, Owner, Pool, Region, Switches, TaskRule, Tasks, Tracer, trace};
//!
//! hvtrace::events! { mod own { groups {} enums { KernelCall: u32 { Send, Reply } } events {} } }
//! # static MEMORY: [AtomicU32; 16384] = [const { AtomicU32::new(0) }; 16384];
//! static SWITCHES: Switches = Switches::new();
//!
//! /// Logs `process_info`, `thread_info` and `thread_state` for all that exists.
//! extern "C" fn describe() {}
//!
//! # let (clock, geometry) = (|| 0, Geometry { rings: 1, chunks: 4, chunk_bytes: 4096 });
//! let config = Config::new("rtos", &[kernel::SCHEMA, own::SCHEMA], geometry, &clock);
//! let mut pool = Pool::create(Region::new(&MEMORY), &config.kernel(&SWITCHES, describe))?;
//! let cpu = Tracer::new(pool.writer(Owner::cpu(0, 0)).unwrap(), &SWITCHES, clock);
//! pool.set_tasks(Tasks::new(&[TaskRule::process(7)]).unwrap(), clock());
//!
//! trace!(cpu, ev::thread_start(7, 1, 10, TaskKind::Thread, "main"));
//! trace!(cpu, ev::thread_switch(0, 0, ThreadState::Ready, 7, 1));
//! trace!(cpu, of = [(7, 1)], ev::call_enter(own::KernelCall::Send as u32, 0, 0));
//! # Ok::<(), hvtrace::Error>(())
//! ```

use crate::field::{Enum, Field};
use crate::schema::Type;

pub use ev::{TaskKind, ThreadState};

/// Enums without values, which a kernel's own enums of the same name and type fill.
macro_rules! open_enums {
    ($($(#[$attr:meta])* $name:ident),*) => {
        const OPEN_ENUMS: &str = concat!($("enum ", stringify!($name), " u32\n"),*);
        $(
            $(#[$attr])*
            #[derive(Debug)]
            pub enum $name {}

            #[diagnostic::do_not_recommend]
            impl Field for $name {
                type Arg<'a> = u32;
                const TYPE: Type<'static> = Type::Enum(stringify!($name));
                const BYTES: usize = 4;

                #[inline(always)]
                fn bits(number: u32) -> u64 {
                    number.into()
                }
            }

            impl Enum for $name {
                type Repr = u32;
            }
        )*
    };
}

open_enums! {
    /// A call's number. Name them with an enum `KernelCall: u32` in a block of your own.
    KernelCall,
    /// An interrupt's number. Name them with an enum `KernelIrq: u32` in a block of your own.
    KernelIrq
}

/// The schema of [`ev`], for [`Config`](crate::Config). Empty if logging is compiled out.
pub const SCHEMA: &str = {
    const BYTES: [u8; OPEN_ENUMS.len() + ev::SCHEMA.len()] = {
        let mut bytes = [0; _];
        let (enums, events) = bytes.split_at_mut(OPEN_ENUMS.len());
        enums.copy_from_slice(OPEN_ENUMS.as_bytes());
        events.copy_from_slice(ev::SCHEMA.as_bytes());
        bytes
    };
    match str::from_utf8(&BYTES) {
        Ok(text) if crate::ENABLED => text,
        _ => "",
    }
};

crate::events! {
    /// The events. Give a pool [`kernel::SCHEMA`](crate::kernel::SCHEMA), which completes this module's.
    ///
    /// One that names no thread is about the one that runs on that CPU. `hvtrace/kernel.h`
    /// declares the same for C.
    pub mod ev {
        first_id = 3200;
        groups {
            /// Kernel calls.
            call = 55,
            /// Interrupt handlers.
            interrupt = 56,
            /// The lives and names of processes and threads.
            process = 57,
            /// Switches, states and priorities.
            thread = 58,
            /// Messages and pulses.
            message = 59,
            /// Signals.
            signal = 60,
            /// Mappings.
            memory = 61,
            /// Scheduling partitions.
            partition = 62,
            /// What programs log themselves.
            user = 63,
        }
        enums {
            /// Whose time a thread's time is.
            #[non_exhaustive]
            TaskKind: u8 {
                /// The host's.
                Thread,
                /// Nobody's.
                Idle,
                /// A guest's.
                Vcpu,
                /// The hypervisor's.
                Hypervisor,
            }
            /// From `Blocked` on, each is a way of being blocked.
            #[non_exhaustive]
            ThreadState: u8 {
                /// On a CPU.
                Running,
                /// Waiting for a CPU.
                Ready,
                /// Not to be scheduled.
                Stopped,
                /// Blocked, for none of the reasons below.
                Blocked,
                /// Waiting for a server to take its message.
                Send,
                /// Waiting for the reply.
                Reply,
                /// Waiting for a message.
                Receive,
                /// Waiting for a mutex.
                Mutex,
                /// Waiting on a condition variable.
                Condvar,
                /// Waiting for a semaphore.
                Semaphore,
                /// Waiting for a time.
                Sleep,
                /// Waiting for an interrupt.
                Interrupt,
                /// Waiting for a signal.
                Signal,
                /// Waiting for a thread to end.
                Join,
                /// Waiting for a page of memory.
                Page,
                /// Waiting for its partition to get more time.
                Budget,
            }
        }
        events {
            /// A thread calls the kernel, with its first two arguments.
            call: call_enter(number: KernelCall, first: Hex<u64>, second: Hex<u64>)
                => call_begin(code = number, kind = kernel_call);
            /// The call returns. If it blocked, log this once the thread runs again.
            call: call_exit(number: KernelCall, result: i64) => call_end();

            /// An interrupt's handler starts. They may nest.
            interrupt: interrupt_enter(irq: KernelIrq) => irq_begin(irq = irq);
            /// It ends.
            interrupt: interrupt_exit(irq: KernelIrq) => irq_end(irq = irq);

            /// A process is made.
            process: process_start(pid: u32, parent: u32, name: Str<64>)
                => process(id = pid, name = name);
            /// A process exists already, or has a new name.
            process: process_info(pid: u32, parent: u32, name: Str<64>)
                => process(id = pid, name = name);
            /// It is gone, with its threads. None of them may still hold a CPU.
            process: process_end(pid: u32, status: i32) => process_end(id = pid);
            /// A thread is made. A greater priority is more urgent.
            process: thread_start(pid: u32, tid: u32, priority: i16, kind: TaskKind, name: Str<32>)
                => task(pid = pid, tid = tid, name = name, kind = kind),
                   priority(pid = pid, tid = tid, value = priority);
            /// A thread exists already, or has a new name.
            process: thread_info(pid: u32, tid: u32, priority: i16, kind: TaskKind, name: Str<32>)
                => task(pid = pid, tid = tid, name = name, kind = kind),
                   priority(pid = pid, tid = tid, value = priority);
            /// It is gone. Log it after the switch away from it.
            process: thread_end(pid: u32, tid: u32) => task_end(pid = pid, tid = tid);

            /// This CPU goes from one thread to another. An idle thread is one like any other.
            thread: thread_switch(from_pid: u32, from_tid: u32, from_state: ThreadState, pid: u32, tid: u32)
                => switch(pid = pid, tid = tid, from_pid = from_pid, from_tid = from_tid, from_state = from_state);
            /// Any other change of state. Log a wake-up on the waker's CPU, and `Running` on the
            /// thread's own.
            thread: thread_state(pid: u32, tid: u32, state: ThreadState)
                => state(pid = pid, tid = tid, to = state);
            /// Its priority changes, by request or by inheritance.
            thread: thread_priority(pid: u32, tid: u32, priority: i16)
                => priority(pid = pid, tid = tid, value = priority);

            /// A client sends to a process, and waits for the reply. `token` joins the three steps,
            /// and differs among messages that are under way.
            message: message_send(token: u32, server: u32, channel: u32, bytes: u32)
                => message_send(token = token);
            /// A server takes this client's message.
            message: message_receive(token: u32, pid: u32, tid: u32, bytes: u32)
                => message_receive(token = token, pid = pid, tid = tid);
            /// It answers that client.
            message: message_reply(token: u32, pid: u32, tid: u32, status: i32)
                => message_reply(token = token, pid = pid, tid = tid);
            /// A message whose sender does not wait.
            message: pulse_send(token: u32, server: u32, channel: u32, code: i32)
                => message_notify(token = token);
            /// A server takes it.
            message: pulse_receive(token: u32, code: i32) => message_receive(token = token);

            /// A signal is sent to a thread.
            signal: signal_send(pid: u32, tid: u32, signal: u32) => message_notify(pid = pid, tid = tid);
            /// It reaches the running thread.
            signal: signal_deliver(signal: u32) => marker();

            /// Memory is mapped into a process. `protection` is 1 to read, 2 to write, 4 to execute.
            memory: memory_map(pid: u32, address: Hex<u64>, bytes: u64, protection: Hex<u8>, name: Str<64>);
            /// It is unmapped.
            memory: memory_unmap(pid: u32, address: Hex<u64>, bytes: u64);

            /// A scheduling partition is made, exists already, or has a new budget.
            partition: partition_info(partition: u32, budget_us: u32, period_us: u32, name: Str<32>);
            /// A thread is charged to it from now on.
            partition: partition_join(partition: u32, pid: u32, tid: u32);
            /// What it used in the period that has just ended.
            partition: partition_usage(partition: u32, used_us: u32);
            /// Its budget has run out.
            partition: partition_exhausted(partition: u32) => marker();

            /// A program's own numbers.
            user: user_numbers(code: u32, first: u64, second: u64) => marker();
            /// Its own text.
            user: user_string(code: u32, text: Str<128>) => marker(name = text);
            /// The start of a span of its own. Spans nest.
            user: user_begin(name: Str<64>) => span_begin(name = name);
            /// The end of its innermost span.
            user: user_end() => span_end();
        }
    }
}
