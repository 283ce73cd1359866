//! The flags of [`Filter`].

use anyhow::{Context, Result};
use hvtrace_model::{Condition, EventPattern, Filter, Moment, Selector};
use hvtrace_session::{Copying, Session};

/// `--from`, `--until`, `--cpu`, `--vm`, `--thread`, `--event` and `--where`.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct Filters {
    /// Start here: an offset (1.5s, or -20ms from the end), a tick, or a time (12:00:00.25, UTC)
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<Moment>,

    /// Stop just before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<Moment>,

    /// Only these CPUs: 0,2,8-15
    #[arg(long, value_name = "LIST")]
    cpu: Vec<String>,

    /// Only these VMs or processes, by id or name: 3,web*
    #[arg(long, value_name = "LIST")]
    vm: Vec<String>,

    /// Only these threads, of the host or of a guest, by id or name: 812,app*
    #[arg(long, value_name = "LIST")]
    thread: Vec<String>,

    /// Only these events: names, globs, GROUP:GLOB or ids; a leading ! leaves out
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    event: Vec<EventPattern>,

    /// Only events whose fields fit: 'port >= 0x3f8 and port < 0x400'
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
}

impl Filters {
    /// Whether none was given.
    pub fn is_empty(&self) -> bool {
        let Self { from, until, cpu, vm, thread, event, conditions } = self;
        let listed = cpu.len() + vm.len() + thread.len() + event.len() + conditions.len();
        from.or(*until).is_none() && listed == 0
    }

    /// A question about a window is seldom the last.
    pub fn copying(&self) -> Copying {
        if self.from.or(self.until).is_some() {
            Copying::WhereOpeningIsSlow
        } else {
            Copying::Never
        }
    }

    /// The filters as written.
    pub fn filter(&self) -> Result<Filter> {
        let mut filter = Filter {
            from: self.from,
            until: self.until,
            events: self.event.clone(),
            conditions: self.conditions.clone(),
            ..Filter::default()
        };
        if !self.cpu.is_empty() {
            filter.cpus = self.cpu.join(",").parse().context("--cpu")?;
        }
        if !self.vm.is_empty() {
            filter.vms = self.vm.join(",").parse().context("--vm")?;
        }
        if !self.thread.is_empty() {
            filter.vms = filter.vms.with_threads(&self.thread.join(",")).context("--thread")?;
        }
        Ok(filter)
    }

    /// The filters, checked against the session's trace.
    pub fn resolve(&self, session: &Session) -> Result<Selector> {
        Ok(session.select(&self.filter()?)?)
    }
}
