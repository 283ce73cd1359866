//! When timers are due, and how late they are.

use hvtrace_model::Activity;

use crate::linux::rule::{Layout, Logger, Rule, rule, to_ticks};

pub fn start(layout: Layout<'_>) -> Option<Rule> {
    let timer = layout.required("hrtimer")?;
    // A timer may fire anywhere in its slack, so it is late only after the end of that.
    let due = layout.required("expires")?;
    rule(Logger::IsSubject, move |cpu, record| {
        // The tick and other periodic timers start themselves again, for no thread.
        if record.tid != 0 && !cpu.is_in_interrupt(record) {
            record.say(Activity::TimerSet { timer: record.get(timer)?, due_ns: record.get(due)? });
        }
        Some(())
    })
}

pub fn expiry(layout: Layout<'_>) -> Option<Rule> {
    let timer = layout.required("hrtimer")?;
    let now = layout.required("now")?;
    rule(Logger::IsWitness, move |_, record| {
        record.say(Activity::TimerFired { timer: record.get(timer)?, now_ns: record.get(now)? });
        Some(())
    })
}

/// The timerlat tracer measures each period twice: in the timer's handler, then in its thread.
pub fn timerlat(layout: Layout<'_>) -> Option<Rule> {
    const IN_THREAD: u64 = 1;
    let context = layout.required("context")?;
    let latency = layout.required("timer_latency")?;
    let hz = layout.source.clock.hz;
    rule(Logger::IsSubject, move |_, record| {
        if record.get(context)? == IN_THREAD {
            record.say(Activity::TimerLate { ticks: to_ticks(record.get(latency)?, hz)? });
        }
        Some(())
    })
}
