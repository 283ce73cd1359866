//! What Linux's events mean. The inputs are texts, worded as the kernel's print formats word them.

mod causes;
mod exits;
mod identity;
mod interrupts;

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, OpenOptions, open_input};
use hvtrace_model::{Activity, Code, CodeClass, Source, Ticks};

/// The thread that logs a line, unless the line names another.
const VCPU: u32 = 70;

/// A trace's one source, and its activities.
struct Reading {
    source: Source,
    timed: Vec<(Ticks, Activity)>,
}

impl Reading {
    /// Reads lines of CPU 0 that are a microsecond apart. `name-tid | ` may stand before a line.
    fn of(lines: &[&str]) -> Self {
        let mut text = String::new();
        for (index, line) in lines.iter().enumerate() {
            let (thread, event) = line.split_once(" | ").unwrap_or(("CPU 0/KVM-70", line));
            text += &format!("{thread} [000] d..1. 0.{index:06}: {event}\n");
        }
        let input = Input::from_bytes("test", text);
        let trace = open_input(&input, &OpenOptions::default()).unwrap();
        let mut timed = Vec::new();
        trace.activities(|_, time, activity| timed.push((time, activity.clone())));
        assert_eq!(trace.diagnostics.all(), []);
        Self { source: trace.sources()[0].clone(), timed }
    }

    /// What `pick` makes of the activities that it takes.
    fn pick<T>(&self, pick: impl Fn(&Activity) -> Option<T>) -> Vec<T> {
        self.timed.iter().filter_map(|(_, activity)| pick(activity)).collect()
    }

    fn label(&self, code: Code) -> &str {
        self.source.label(code).unwrap_or("?")
    }

    fn class(&self, code: Code) -> Option<CodeClass> {
        self.source.classes.get(&code).copied()
    }
}

fn switch(previous: (&str, u32), state: &str, next: (&str, u32)) -> String {
    let (previous_name, previous_tid) = previous;
    let (next_name, next_tid) = next;
    format!(
        "{previous_name}-{previous_tid} | sched_switch: prev_comm={previous_name} \
         prev_pid={previous_tid} prev_prio=120 prev_state={state} ==> next_comm={next_name} \
         next_pid={next_tid} next_prio=120"
    )
}

fn vmx_exit(reason: &str, interruption: u32) -> String {
    format!(
        "kvm_exit: vcpu 0 reason {reason} rip 0x1000 info1 0x0000000000000000 \
         info2 0x0000000000000000 intr_info {interruption:#010x} error_code 0x00000000"
    )
}
