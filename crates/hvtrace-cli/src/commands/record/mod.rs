//! `hvtrace record`.

mod flags;
mod flight;
mod job;
pub(super) mod steering;

use anyhow::{Result, ensure};

pub use flags::Args;

use crate::Status;
use crate::destination::is_stdout;
use job::Job;

pub fn run(mut args: Args) -> Result<Status> {
    let configuration = args.configuration()?;
    let triggers = configuration.flight.as_ref().map(flight::triggers).transpose()?.flatten();
    let plan = &configuration.record;
    let path = configuration.output.as_deref().unwrap_or("trace.hvt".as_ref());
    ensure!(!is_stdout(path) || !args.json, "--json needs standard output: give the trace a file");
    ensure!(
        !is_stdout(path) || configuration.flight.is_none(),
        "--flight saves files: give -o a name"
    );

    let mut inputs = configuration.inputs();
    inputs.extend(args.config.clone());
    if let Some(saved) = &args.save_config {
        ensure!(!is_stdout(saved), "--save-config takes a file");
        configuration.save(saved, &args.force.guard(&inputs))?;
        inputs.push(saved.clone());
    }
    let job = Job { args: &args, plan, path, guard: args.force.guard(inputs) };
    match (&configuration.flight, &args.fetch, &configuration.on_target) {
        (Some(flight), _, _) => flight::run(&job, flight, triggers),
        (None, Some(name), _) => job.fetch(name),
        (None, None, Some(name)) => job.record_on_target(name),
        (None, None, None) => job.record(),
    }
}
