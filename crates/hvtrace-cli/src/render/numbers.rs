//! Figures as the terminal shows them.

use std::time::{Duration, UNIX_EPOCH};

pub use hvtrace_analysis::figures::{Time, bytes, seconds, share};
pub use hvtrace_model::{count, counted};

/// A bar of up to `columns` columns, in eighths. Any part above zero shows.
pub fn bar(part: u64, whole: u64, columns: usize) -> String {
    let exact = part.min(whole) as f64 / whole.max(1) as f64 * (8 * columns) as f64;
    let eighths = (exact.round() as usize).max(usize::from(exact > 0.0));
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// `31.25 MHz`, with every digit, so that `--hz` reads it back.
pub fn rate(hz: u64) -> String {
    let (divisor, unit) = match hz {
        1_000_000_000.. => (1e9, "GHz"),
        1_000_000.. => (1e6, "MHz"),
        1_000.. => (1e3, "kHz"),
        _ => (1.0, "Hz"),
    };
    format!("{} {unit}", hz as f64 / divisor)
}

/// `2026-03-01T12:00:00.250000Z`, which `--from` reads back.
pub fn wall_time(ns: u64) -> String {
    humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_nanos(ns)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_above_zero_shows_in_a_bar() {
        assert_eq!([bar(0, 0, 2), bar(1, 999, 2), bar(3, 4, 2)], ["", "▏", "█▌"]);
    }

    #[test]
    fn counts_and_rates_keep_every_digit() {
        assert_eq!([count(999), count(1_234_567)], ["999", "1,234,567"]);
        assert_eq!(rate(2_596_139_000), "2.596139 GHz");
    }
}
