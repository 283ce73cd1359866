//! Timing a command, and printing a figure beside its peer and its target.

use std::borrow::BorrowMut;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::shell::describe;

/// What a command cost, with the children that it waited for.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Seconds on the clock.
    pub wall: f64,
    /// Seconds of user and system time, over all threads.
    pub cpu: f64,
    /// Peak resident memory in MB, mapped files included.
    pub peak_mb: f64,
}

/// Runs a command once, discarding its standard output. It must succeed.
pub fn measure(command: &mut Command) -> Result<Usage> {
    let start = Instant::now();
    let pid = command
        .stdout(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot start {}", describe(command)))?
        .id();
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: both pointers are valid for writes, and nothing else waits for this child.
    if unsafe { libc::wait4(pid as libc::pid_t, &mut status, 0, usage.as_mut_ptr()) } < 0 {
        return Err(io::Error::last_os_error().into());
    }
    let wall = start.elapsed().as_secs_f64();
    let status = ExitStatus::from_raw(status);
    ensure!(status.success(), "{}: {status}", describe(command));
    // SAFETY: `rusage` holds only integers, and they were zeroed.
    let usage = unsafe { usage.assume_init() };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let peak_mb = usage.ru_maxrss as f64 * 1024.0 / 1e6;
    Ok(Usage { wall, cpu: seconds(usage.ru_utime) + seconds(usage.ru_stime), peak_mb })
}

/// The least times and the greatest memory of several runs.
pub fn best_of(runs: usize, command: &mut Command) -> Result<Usage> {
    in_turn(runs, [command]).map(|[best]| best)
}

/// As [`best_of`] for each of several commands, which take turns so that they meet the same noise.
pub fn in_turn<const N: usize>(
    rounds: usize,
    mut commands: [impl BorrowMut<Command>; N],
) -> Result<[Usage; N]> {
    let mut best = [Usage { wall: f64::INFINITY, cpu: f64::INFINITY, peak_mb: 0.0 }; N];
    for _ in 0..rounds {
        for (command, best) in commands.iter_mut().zip(&mut best) {
            let run = measure(command.borrow_mut())?;
            (best.cpu, best.wall) = (best.cpu.min(run.cpu), best.wall.min(run.wall));
            best.peak_mb = best.peak_mb.max(run.peak_mb);
        }
    }
    Ok(best)
}

/// What a figure should reach.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// The peer's cost is at least this many times ours.
    TimesBetter(f64),
    /// Ours is at most this many times the peer's.
    RatioAtMost(f64),
    /// Ours is at least this many times the peer's.
    RatioAtLeast(f64),
    /// In the figure's own unit.
    AtMost(f64),
    /// In the figure's own unit.
    AtLeast(f64),
    /// The figure is for information.
    None,
}

static MISSED: AtomicUsize = AtomicUsize::new(0);

/// How many figures have missed their targets so far.
pub(crate) fn missed() -> usize {
    MISSED.load(Ordering::Relaxed)
}

/// Prints one line: figure, peer, ratio, target, and `met` or `MISSED`.
pub fn report(what: &str, unit: &str, ours: f64, peer: Option<(&str, f64)>, target: Target) {
    let (line, met) = judge(unit, ours, peer, target);
    MISSED.fetch_add(usize::from(!met), Ordering::Relaxed);
    println!("{what:<44} {line}");
}

fn judge(unit: &str, ours: f64, peer: Option<(&str, f64)>, target: Target) -> (String, bool) {
    let mut line = format!("{} {unit}", rounded(ours));
    // Without a peer, every comparison with it is false.
    let theirs = peer.map_or(f64::NAN, |(_, figure)| figure);
    if let Some((name, _)) = peer {
        let ratio = match target {
            Target::TimesBetter(_) => format!("{}x better", rounded(theirs / ours)),
            _ => format!("ratio {}", rounded(if ours == theirs { 1.0 } else { ours / theirs })),
        };
        line += &format!(" | {name} {} {unit} | {ratio}", rounded(theirs));
    }
    let (goal, met) = match target {
        Target::TimesBetter(times) => (format!("{times}x better"), theirs >= ours * times),
        Target::RatioAtMost(ratio) => (format!("ratio <= {ratio}"), ours <= theirs * ratio),
        Target::RatioAtLeast(ratio) => (format!("ratio >= {ratio}"), ours >= theirs * ratio),
        Target::AtMost(limit) => (format!("<= {limit} {unit}"), ours <= limit),
        Target::AtLeast(limit) => (format!(">= {limit} {unit}"), ours >= limit),
        Target::None => return (line, true),
    };
    (format!("{line} | target {goal} | {}", if met { "met" } else { "MISSED" }), met)
}

/// At least three significant digits.
fn rounded(figure: f64) -> String {
    let decimals =
        if figure == 0.0 { 0.0 } else { (2.0 - figure.abs().log10().floor()).clamp(0.0, 6.0) };
    format!("{figure:.*}", decimals as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_judged_against_its_peer() {
        let line = "0.500 s | peer 2.00 s | 4.00x better | target 5x better | MISSED";
        assert_eq!(
            judge("s", 0.5, Some(("peer", 2.0)), Target::TimesBetter(5.0)),
            (line.into(), false)
        );
        assert!(judge("records", 0.0, Some(("peer", 0.0)), Target::RatioAtMost(1.0)).1);
        assert!(!judge("s", 0.5, None, Target::RatioAtMost(1.0)).1);
    }

    #[test]
    fn a_failing_command_gives_no_figure() {
        assert!(measure(&mut Command::new("false")).is_err());
        assert!(measure(&mut Command::new("true")).unwrap().peak_mb > 0.0);
    }
}
