//! The time at the start of a line of text.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use hvtrace_model::{Clock, Ticks, Trace};

use super::buffer::{Buffer, Piece};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TimeStyle {
    /// Since the trace's first event: in seconds, or in ticks if there is no clock rate
    Offset,
    /// Since the line before
    Delta,
    /// The clock's own reading
    Ticks,
    /// Date and time in UTC, if the trace has them
    Wall,
}

pub struct Stamp {
    style: TimeStyle,
    clock: Clock,
    /// What offsets and deltas count from.
    base: Ticks,
    /// The whole second of the line before, in ticks from `base` and as text.
    second_start: Ticks,
    second: Piece,
    /// The same for ticks: all but the last eight digits.
    high_digits: (u64, Piece),
}

impl Stamp {
    pub fn new(trace: &Trace, style: TimeStyle) -> Result<Self> {
        let (mut clock, base) = (trace.clock.clone(), trace.first_time().unwrap_or(0));
        clock.hz = clock.hz.filter(|&hz| hz > 0);
        let is_possible = style != TimeStyle::Wall || clock.wall_ns(base).is_some();
        ensure!(is_possible, "--time wall: the trace has no wall-clock time");
        Ok(Self {
            style,
            clock,
            base,
            second_start: 0,
            second: seconds_text(0),
            high_digits: (0, Piece::new("")),
        })
    }

    #[inline(always)]
    pub fn write(&mut self, out: &mut Buffer, time: Ticks) {
        match self.style {
            TimeStyle::Ticks => return self.write_ticks(out, time),
            TimeStyle::Wall => return self.write_wall(out, time),
            TimeStyle::Offset | TimeStyle::Delta => {}
        }
        let ticks = time.abs_diff(self.base);
        if time < self.base {
            out.put("-");
        } else if self.clock.hz.is_none() {
            out.fixed(b"+");
        }
        if self.style == TimeStyle::Delta {
            self.base = time;
        }
        let Some(hz) = self.clock.hz else { return self.write_ticks(out, ticks) };
        if ticks < self.second_start || ticks - self.second_start >= hz {
            (self.second_start, self.second) = (ticks - ticks % hz, seconds_text(ticks / hz));
        }
        let rest = ticks - self.second_start;
        let nanoseconds = match rest.checked_mul(1_000_000_000) {
            Some(scaled) => scaled / hz,
            None => (u128::from(rest) * 1_000_000_000 / u128::from(hz)) as u64,
        };
        out.piece(&self.second);
        out.nine_digits(nanoseconds as u32);
    }

    #[inline(always)]
    fn write_ticks(&mut self, out: &mut Buffer, ticks: Ticks) {
        let (high, low) = (ticks / 100_000_000, (ticks % 100_000_000) as u32);
        if high == 0 {
            return out.decimal(ticks);
        }
        if high != self.high_digits.0 {
            self.high_digits = (high, Piece::new(high.to_string()));
        }
        out.piece(&self.high_digits.1);
        out.eight_digits(low);
    }

    fn write_wall(&self, out: &mut Buffer, time: Ticks) {
        let since_epoch = Duration::from_nanos(self.clock.wall_ns(time).unwrap_or(0));
        out.put(humantime::format_rfc3339_nanos(UNIX_EPOCH + since_epoch).to_string());
    }
}

#[cold]
fn seconds_text(seconds: u64) -> Piece {
    Piece::new(format!("{seconds}."))
}
