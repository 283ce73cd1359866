//! Durations, sizes and shares, to the precision that a reader can use.

use hvtrace_model::{Clock, Ticks, counted};

/// `12.3%`. Only none reads `0%` and only all `100%`; a share of nothing is `-`.
pub fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if whole == 0 => "-".into(),
        _ if part == 0 => "0%".into(),
        _ if part == whole => "100%".into(),
        ..0.05 => "<0.1%".into(),
        99.95.. if part < whole => ">99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// `340 ns`, `1.25 ms`, `12.0 s`.
pub fn seconds(seconds: f64) -> String {
    if seconds == 0.0 {
        return "0".into();
    }
    scaled(seconds * 1e9, 1000.0, &["ns", "µs", "ms", "s"])
}

/// `512 B`, `1.50 MiB`.
pub fn bytes(n: u64) -> String {
    scaled(n as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Three significant digits; the smallest unit has no fraction.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step - 0.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = match value.abs() {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

/// Writes ticks as durations, or as ticks where the clock's rate is not known.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    hz: Option<u64>,
}

impl Time {
    /// What to say under a report whose times are ticks.
    pub const NO_RATE: &str =
        "Times are in ticks: the trace has no clock rate. For seconds, add one, as in --hz 2.4GHz.";

    /// For ticks of `clock`.
    pub fn new(clock: &Clock) -> Self {
        Self::at(clock.hz)
    }

    /// For ticks at this rate.
    pub fn at(hz: Option<u64>) -> Self {
        Self { hz: hz.filter(|&hz| hz > 0) }
    }

    /// Whether durations come out in seconds.
    pub fn has_rate(self) -> bool {
        self.hz.is_some()
    }

    /// For a table: `1.25 ms`, or `3.24 Mt` (millions of ticks).
    pub fn duration(self, ticks: Ticks) -> String {
        match self.hz {
            Some(hz) => seconds(ticks as f64 / hz as f64),
            None if ticks == 0 => "0".into(),
            None => scaled(ticks as f64, 1000.0, &["t", "kt", "Mt", "Gt", "Tt"]),
        }
    }

    /// For a sentence: `1.25 ms`, or `3,240,117 ticks`.
    pub fn spelled(self, ticks: Ticks) -> String {
        if self.has_rate() { self.duration(ticks) } else { counted(ticks, "tick") }
    }

    /// A time since the first event as `--from` reads it: `1.250000340s`, or `+3240117`.
    pub fn offset(self, ticks: Ticks) -> String {
        let Some(hz) = self.hz else { return format!("+{ticks}") };
        let nanoseconds = u128::from(ticks % hz) * 1_000_000_000 / u128::from(hz);
        format!("{}.{nanoseconds:09}s", ticks / hz)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_gives_a_fourth_digit() {
        let shown = [340e-9, 999.6e-9, 9.996e-3, 0.125, 4000.0].map(seconds);
        assert_eq!(shown, ["340 ns", "1.00 µs", "10.0 ms", "125 ms", "4000 s"]);
        assert_eq!(Time::at(None).duration(3_240_117), "3.24 Mt");
        assert_eq!(Time::at(Some(3)).offset(4), "1.333333333s");
    }

    #[test]
    fn only_exact_shares_look_exact() {
        let shown = [0, 1, 12_345, 99_999, 100_000].map(|part| share(part, 100_000));
        assert_eq!(shown, ["0%", "<0.1%", "12.3%", ">99.9%", "100%"]);
    }
}
