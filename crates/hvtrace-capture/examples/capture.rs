//! A capture program of your own: one process's calls and messages, and all that the scheduler does.
//!
//! `capture MEMORY PID EVENTS OUT` records the kernel whose pool is in the file MEMORY, until it has
//! that many events. The kernel's filters are then as they were.

use hvtrace_capture::{FileSink, Plan, Recorder};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [memory, pid, events, out] = &arguments[..] else {
        return Err("usage: capture MEMORY PID EVENTS OUT".into());
    };
    let enough: u64 = events.parse()?;

    let mut plan = Plan { from_now: true, ..Plan::default() };
    plan.sources.pools.push(memory.clone());
    plan.filter.groups = ["process", "thread", "call", "message"].map(String::from).into();
    plan.filter.tasks.push(pid.clone());

    let sink = FileSink::new(std::fs::File::create(out)?, plan.compress)?;
    let report = Recorder::start(&plan, sink)?.run(|so_far| so_far.report().events >= enough)?;
    println!("{} events, {} lost", report.events, report.lost);
    Ok(())
}
