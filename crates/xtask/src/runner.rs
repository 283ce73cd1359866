//! Steps and benchmarks, and the list of results that ends a run.

use std::panic;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::{measure, setup};

/// A kind of test. Steps run in this order, so that quick ones fail first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Formatting and static checks.
    Lint,
    /// Tests that run on this machine.
    Host,
    /// Builds for other targets.
    Cross,
    /// Tests inside real systems under QEMU.
    Lab,
    /// Long runs, which `cargo xtask test` leaves out.
    Full,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lint => "lint",
            Self::Host => "host",
            Self::Cross => "cross",
            Self::Lab => "lab",
            Self::Full => "full",
        }
    }
}

/// One line of the test report.
pub struct Step {
    pub name: &'static str,
    pub about: &'static str,
    pub kind: Kind,
    /// Parts of `scripts/setup.d` to install first.
    pub needs: &'static [&'static str],
    pub run: fn() -> Result<()>,
}

/// A benchmark, which prints its figures with [`report`](crate::report).
pub struct Bench {
    pub name: &'static str,
    pub about: &'static str,
    /// Parts of `scripts/setup.d` to install first.
    pub needs: &'static [&'static str],
    pub run: fn() -> Result<()>,
}

/// Runs jobs, going on after a failure, and lists the results at the end.
#[derive(Default)]
pub struct Tally(Vec<(&'static str, Duration, Result<()>)>);

impl Tally {
    pub fn run(&mut self, name: &'static str, needs: &[&str], job: fn() -> Result<()>) {
        println!("\n== {name}");
        let (start, missed_before) = (Instant::now(), measure::missed());
        let mut result = setup(needs)
            .and_then(|()| panic::catch_unwind(job).unwrap_or_else(|_| Err(anyhow!("panicked"))));
        if let (Ok(()), missed @ 1..) = (&result, measure::missed() - missed_before) {
            result = Err(anyhow!("targets missed: {missed}"));
        }
        if let Err(error) = &result {
            println!("{name} failed: {error:#}");
        }
        self.0.push((name, start.elapsed(), result));
    }

    /// Prints each job's time and every failure. True if there was none.
    pub fn finish(self) -> bool {
        println!();
        for (name, time, result) in &self.0 {
            println!(
                "{name:<24} {:>7.1} s  {}",
                time.as_secs_f64(),
                if result.is_ok() { "ok" } else { "FAILED" }
            );
        }
        let failures: Vec<_> = self
            .0
            .iter()
            .filter_map(|(name, _, result)| Some((name, result.as_ref().err()?)))
            .collect();
        for (name, error) in &failures {
            println!("\n{name}: {error:#}");
        }
        let total: Duration = self.0.iter().map(|(_, time, _)| time).sum();
        println!(
            "\n{} passed, {} failed, in {:.0} s",
            self.0.len() - failures.len(),
            failures.len(),
            total.as_secs_f64()
        );
        failures.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_or_panic_fails_the_run_but_does_not_stop_it() {
        let mut tally = Tally::default();
        tally.run("fails", &[], || Err(anyhow!("no")));
        tally.run("panics", &[], || panic!("no"));
        tally.run("passes", &[], || Ok(()));
        assert_eq!(
            tally.0.iter().map(|(.., result)| result.is_ok()).collect::<Vec<_>>(),
            [false, false, true]
        );
        assert!(!tally.finish());
    }
}
