/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Events that any kernel can log, with their meanings. Give the pool hvtrace_kernel_schema() and a
 * `describe`; examples/kernel is a whole program. An event that names no thread is about the one
 * that runs on that CPU.
 *
 * To name your calls and interrupts, repeat HVTRACE_ENUM(KernelCall, u32) or
 * HVTRACE_ENUM(KernelIrq, u32) in a block of your own, with values.
 */
#ifndef HVTRACE_KERNEL_H
#define HVTRACE_KERNEL_H

#include "../hvtrace.h"

/* Whose time a thread's time is. */
enum hvtrace_task_kind {
    HVTRACE_KIND_THREAD,
    HVTRACE_KIND_IDLE,
    HVTRACE_KIND_VCPU,
    HVTRACE_KIND_HYPERVISOR,
};

/* From HVTRACE_BLOCKED on, each is a way of being blocked. */
enum hvtrace_thread_state {
    HVTRACE_RUNNING,
    HVTRACE_READY,
    HVTRACE_STOPPED,
    HVTRACE_BLOCKED,
    HVTRACE_ON_SEND,
    HVTRACE_ON_REPLY,
    HVTRACE_ON_RECEIVE,
    HVTRACE_ON_MUTEX,
    HVTRACE_ON_CONDVAR,
    HVTRACE_ON_SEMAPHORE,
    HVTRACE_ON_SLEEP,
    HVTRACE_ON_INTERRUPT,
    HVTRACE_ON_SIGNAL,
    HVTRACE_ON_JOIN,
    HVTRACE_ON_PAGE,
    HVTRACE_ON_BUDGET,
};

HVTRACE_EVENTS(hvtrace_kernel, 3200,
    HVTRACE_ENUM(KernelCall, u32)
    HVTRACE_ENUM(KernelIrq, u32)
    HVTRACE_GROUP(call, 55)
    HVTRACE_GROUP(interrupt, 56)
    HVTRACE_GROUP(process, 57)
    HVTRACE_GROUP(thread, 58)
    HVTRACE_GROUP(message, 59)
    HVTRACE_GROUP(signal, 60)
    HVTRACE_GROUP(memory, 61)
    HVTRACE_GROUP(partition, 62)
    HVTRACE_GROUP(user, 63)
    HVTRACE_ENUM(TaskKind, u8)
        HVTRACE_VALUE(thread, HVTRACE_KIND_THREAD)
        HVTRACE_VALUE(idle, HVTRACE_KIND_IDLE)
        HVTRACE_VALUE(vcpu, HVTRACE_KIND_VCPU)
        HVTRACE_VALUE(hypervisor, HVTRACE_KIND_HYPERVISOR)
    HVTRACE_ENUM(ThreadState, u8)
        HVTRACE_VALUE(running, HVTRACE_RUNNING)
        HVTRACE_VALUE(ready, HVTRACE_READY)
        HVTRACE_VALUE(stopped, HVTRACE_STOPPED)
        HVTRACE_VALUE(blocked, HVTRACE_BLOCKED)
        HVTRACE_VALUE(send, HVTRACE_ON_SEND)
        HVTRACE_VALUE(reply, HVTRACE_ON_REPLY)
        HVTRACE_VALUE(receive, HVTRACE_ON_RECEIVE)
        HVTRACE_VALUE(mutex, HVTRACE_ON_MUTEX)
        HVTRACE_VALUE(condvar, HVTRACE_ON_CONDVAR)
        HVTRACE_VALUE(semaphore, HVTRACE_ON_SEMAPHORE)
        HVTRACE_VALUE(sleep, HVTRACE_ON_SLEEP)
        HVTRACE_VALUE(interrupt, HVTRACE_ON_INTERRUPT)
        HVTRACE_VALUE(signal, HVTRACE_ON_SIGNAL)
        HVTRACE_VALUE(join, HVTRACE_ON_JOIN)
        HVTRACE_VALUE(page, HVTRACE_ON_PAGE)
        HVTRACE_VALUE(budget, HVTRACE_ON_BUDGET)

    /* A thread calls the kernel, with its first two arguments. */
    HVTRACE_EVENT(call, call_enter, (enum(KernelCall), number), (hex64, first), (hex64, second))
        HVTRACE_MEANS(call_begin(code = number, kind = kernel_call))
    /* The call returns. If it blocked, log this once the thread runs again. */
    HVTRACE_EVENT(call, call_exit, (enum(KernelCall), number), (i64, result))
        HVTRACE_MEANS(call_end())

    /* An interrupt's handler starts. They may nest. */
    HVTRACE_EVENT(interrupt, interrupt_enter, (enum(KernelIrq), irq))
        HVTRACE_MEANS(irq_begin(irq = irq))
    /* It ends. */
    HVTRACE_EVENT(interrupt, interrupt_exit, (enum(KernelIrq), irq))
        HVTRACE_MEANS(irq_end(irq = irq))

    /* A process is made. */
    HVTRACE_EVENT(process, process_start, (u32, pid), (u32, parent), (str(64), name))
        HVTRACE_MEANS(process(id = pid, name = name))
    /* A process exists already, or has a new name. */
    HVTRACE_EVENT(process, process_info, (u32, pid), (u32, parent), (str(64), name))
        HVTRACE_MEANS(process(id = pid, name = name))
    /* It is gone, with its threads. None of them may still hold a CPU. */
    HVTRACE_EVENT(process, process_end, (u32, pid), (i32, status))
        HVTRACE_MEANS(process_end(id = pid))
    /* A thread is made. A greater priority is more urgent. */
    HVTRACE_EVENT(process, thread_start, (u32, pid), (u32, tid), (i16, priority),
                  (enum(TaskKind), kind), (str(32), name))
        HVTRACE_MEANS(task(pid = pid, tid = tid, name = name, kind = kind))
        HVTRACE_MEANS(priority(pid = pid, tid = tid, value = priority))
    /* A thread exists already, or has a new name. */
    HVTRACE_EVENT(process, thread_info, (u32, pid), (u32, tid), (i16, priority),
                  (enum(TaskKind), kind), (str(32), name))
        HVTRACE_MEANS(task(pid = pid, tid = tid, name = name, kind = kind))
        HVTRACE_MEANS(priority(pid = pid, tid = tid, value = priority))
    /* It is gone. Log it after the switch away from it. */
    HVTRACE_EVENT(process, thread_end, (u32, pid), (u32, tid))
        HVTRACE_MEANS(task_end(pid = pid, tid = tid))

    /* This CPU goes from one thread to another. An idle thread is one like any other. */
    HVTRACE_EVENT(thread, thread_switch, (u32, from_pid), (u32, from_tid),
                  (enum(ThreadState), from_state), (u32, pid), (u32, tid))
        HVTRACE_MEANS(switch(pid = pid, tid = tid, from_pid = from_pid, from_tid = from_tid,
                             from_state = from_state))
    /* Any other change of state. Log a wake-up on the waker's CPU, and HVTRACE_RUNNING on the
     * thread's own. */
    HVTRACE_EVENT(thread, thread_state, (u32, pid), (u32, tid), (enum(ThreadState), state))
        HVTRACE_MEANS(state(pid = pid, tid = tid, to = state))
    /* Its priority changes, by request or by inheritance. */
    HVTRACE_EVENT(thread, thread_priority, (u32, pid), (u32, tid), (i16, priority))
        HVTRACE_MEANS(priority(pid = pid, tid = tid, value = priority))

    /* A client sends to a process, and waits for the reply. `token` joins the three steps, and
     * differs among messages that are under way. */
    HVTRACE_EVENT(message, message_send, (u32, token), (u32, server), (u32, channel), (u32, bytes))
        HVTRACE_MEANS(message_send(token = token))
    /* A server takes this client's message. */
    HVTRACE_EVENT(message, message_receive, (u32, token), (u32, pid), (u32, tid), (u32, bytes))
        HVTRACE_MEANS(message_receive(token = token, pid = pid, tid = tid))
    /* It answers that client. */
    HVTRACE_EVENT(message, message_reply, (u32, token), (u32, pid), (u32, tid), (i32, status))
        HVTRACE_MEANS(message_reply(token = token, pid = pid, tid = tid))
    /* A message whose sender does not wait. */
    HVTRACE_EVENT(message, pulse_send, (u32, token), (u32, server), (u32, channel), (i32, code))
        HVTRACE_MEANS(message_notify(token = token))
    /* A server takes it. */
    HVTRACE_EVENT(message, pulse_receive, (u32, token), (i32, code))
        HVTRACE_MEANS(message_receive(token = token))

    /* A signal is sent to a thread. */
    HVTRACE_EVENT(signal, signal_send, (u32, pid), (u32, tid), (u32, signal))
        HVTRACE_MEANS(message_notify(pid = pid, tid = tid))
    /* It reaches the running thread. */
    HVTRACE_EVENT(signal, signal_deliver, (u32, signal))
        HVTRACE_MEANS(marker())

    /* Memory is mapped into a process. `protection` is 1 to read, 2 to write, 4 to execute. */
    HVTRACE_EVENT(memory, memory_map, (u32, pid), (hex64, address), (u64, bytes),
                  (hex8, protection), (str(64), name))
    /* It is unmapped. */
    HVTRACE_EVENT(memory, memory_unmap, (u32, pid), (hex64, address), (u64, bytes))

    /* A scheduling partition is made, exists already, or has a new budget. */
    HVTRACE_EVENT(partition, partition_info, (u32, partition), (u32, budget_us), (u32, period_us),
                  (str(32), name))
    /* A thread is charged to it from now on. */
    HVTRACE_EVENT(partition, partition_join, (u32, partition), (u32, pid), (u32, tid))
    /* What it used in the period that has just ended. */
    HVTRACE_EVENT(partition, partition_usage, (u32, partition), (u32, used_us))
    /* Its budget has run out. */
    HVTRACE_EVENT(partition, partition_exhausted, (u32, partition))
        HVTRACE_MEANS(marker())

    /* A program's own numbers. */
    HVTRACE_EVENT(user, user_numbers, (u32, code), (u64, first), (u64, second))
        HVTRACE_MEANS(marker())
    /* Its own text. */
    HVTRACE_EVENT(user, user_string, (u32, code), (str(128), text))
        HVTRACE_MEANS(marker(name = text))
    /* The start of a span of its own. Spans nest. */
    HVTRACE_EVENT(user, user_begin, (str(64), name))
        HVTRACE_MEANS(span_begin(name = name))
    /* The end of its innermost span. */
    HVTRACE_EVENT(user, user_end)
        HVTRACE_MEANS(span_end())
)

#endif
