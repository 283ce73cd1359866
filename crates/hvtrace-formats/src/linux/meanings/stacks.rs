//! The kernel function in which a thread sleeps, from a stack that was taken as it left its CPU.

use hvtrace_model::{Activity, Labels};

use crate::linux::codes::{Set, function_code};
use crate::linux::cpu::Cpu;
use crate::linux::record::Record;
use crate::linux::rule::{Layout, Logger, Rule, rule};

/// How the names of those functions start which every sleep passes through: tracing, the scheduler,
/// and the ways of waiting. Their caller says what the thread waits for.
#[rustfmt::skip]
const PLUMBING: &[&str] = &[
    "trace", "ftrace_", "perf_trace_", "event_trigger", "stacktrace_", "do_trace_",
    "schedule", "io_schedule", "preempt_schedule", "cond_resched", "switch_to", "msleep",
    "usleep_range", "wait_for_co", "do_wait_for_common", "mutex_lock", "rt_mutex_", "rwsem_",
    "rwbase_", "down", "percpu_down_", "percpu_rwsem_", "bit_wait", "wait_on_bit",
    "out_of_line_wait_on_bit", "folio_wait_", "folio_lock", "wait_on_page_", "lock_page",
    "wait_on_buffer", "lock_buffer", "blk_wait_io", "submit_bio_wait",
    // This marks a section, and other tools take it for the scheduler's first function.
    "sched_text_start",
];

pub fn kernel_stack(layout: Layout<'_>) -> Option<Rule> {
    // A text gives names, and a record addresses.
    if let Some(functions) = layout.text("functions") {
        return rule(Logger::IsWitness, move |cpu, record| {
            say_sleep(cpu, record, record.text(&functions)?.split_whitespace())
        });
    }
    let callers = layout.event.field("caller")?.clone();
    let symbols = layout.labels(Set::KernelSymbol);
    rule(Logger::IsWitness, move |cpu, record| {
        let addresses = record.numbers(&callers)?;
        // Past a frame that has no name, the next might be taken for the one that sleeps.
        let functions = addresses.into_iter().map_while(|address| function_at(&symbols, address));
        say_sleep(cpu, record, functions)
    })
}

/// The symbol at `address`, or the nearest below it.
fn function_at(symbols: &Labels, address: u64) -> Option<&str> {
    /// No function is this long.
    const REACH: u64 = 1 << 16;
    let below = symbols.range(address.saturating_sub(REACH)..=address);
    below.map(|(_, name)| name.as_str()).next_back()
}

/// `functions` start with the innermost.
fn say_sleep<'a>(
    cpu: &mut Cpu,
    record: &mut Record<'_>,
    functions: impl Iterator<Item = &'a str>,
) -> Option<()> {
    // Any event can have a stack. Only that of a switch is logged by a thread that is leaving.
    if !cpu.occupant.is_leaving(record.tid) {
        return None;
    }
    let function = functions.filter_map(source_name).find(|name| !is_plumbing(name))?;
    let code = function_code(function);
    cpu.name_code(record, code, |_| Some(function.into()));
    record.say(Activity::SleptIn(code));
    Some(())
}

/// A symbol without what compilers and printers add, as in `shrink_node.isra.0+0x1f/0x80 [kvm]`.
fn source_name(symbol: &str) -> Option<&str> {
    let name = symbol.split(['.', '+', ' ', '\t']).next()?;
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_').then_some(name)
}

fn is_plumbing(function: &str) -> bool {
    let function = function.trim_start_matches('_');
    PLUMBING.iter().any(|start| function.starts_with(start))
}
