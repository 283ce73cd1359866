//! Durations and rates as people write them, read without rounding through a float.

use std::time::Duration;

/// humantime can overflow, and panic, on a sum that is longer than this. No real time is.
const MAX_DURATION_CHARS: usize = 24;

const RATE_UNITS: &[(&str, u64)] = &[
    ("", 1),
    ("hz", 1),
    ("k", 1_000),
    ("khz", 1_000),
    ("m", 1_000_000),
    ("mhz", 1_000_000),
    ("g", 1_000_000_000),
    ("ghz", 1_000_000_000),
];

/// Reads a duration such as `1.5s`, `250us` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // To humantime `M` is a month, and it knows only one of Unicode's two letters for micro.
    let text = text.trim().to_lowercase().replace('_', "").replace('μ', "u");
    let duration = match text.len() {
        ..=MAX_DURATION_CHARS => humantime::parse_duration(&text).ok(),
        _ => None,
    };
    let duration = duration.or_else(|| rounded_duration(&text));
    duration.filter(|duration| u64::try_from(duration.as_nanos()).is_ok()).ok_or_else(|| {
        "expected a number and a unit (ns, us, ms, s, min, h or d), such as 1.5s".to_owned()
    })
}

/// humantime refuses what scripts print, such as `.5s` from bc and `0.30000000000000004s`.
fn rounded_duration(text: &str) -> Option<Duration> {
    let (number, unit) = split_number(text);
    if !unit.chars().all(char::is_alphabetic) {
        return None;
    }
    let unit = humantime::parse_duration(&format!("1{unit}")).ok()?;
    multiply_decimal(number, unit.as_nanos()).map(Duration::from_nanos)
}

/// Reads a clock rate such as `2.4GHz`, `31.25MHz` or `19200000`.
pub fn parse_hz(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase().replace('_', "");
    let (number, unit) = split_number(&text);
    let unit = RATE_UNITS.iter().find(|(name, _)| *name == unit);
    let hz = unit.and_then(|&(_, scale)| multiply_decimal(number, scale.into()));
    hz.filter(|&hz| hz > 0).ok_or_else(|| {
        "expected a rate of at least 1 Hz, such as 2.4GHz, 31.25MHz or 19200000".to_owned()
    })
}

/// Reads a decimal or `0x` integer, whose digits `_` may separate.
pub(crate) fn parse_integer(text: &str) -> Option<u64> {
    let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, 10),
    };
    digits.chars().next()?.to_digit(radix)?;
    u64::from_str_radix(&digits.replace('_', ""), radix).ok()
}

/// Splits `1.5 ms` into `1.5` and `ms`.
fn split_number(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    (&text[..end], text[end..].trim())
}

/// A decimal number times `scale`, to the nearest integer.
fn multiply_decimal(number: &str, scale: u128) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let product = digits.checked_mul(scale)?;
    let rounded = product.checked_add(divisor / 2)? / divisor;
    rounded.try_into().ok()
}

/// A length of time as a user writes it: `200us`, or a bare number of ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// It takes a clock rate to apply.
    Time(Duration),
    /// Ticks of the trace's clock.
    Ticks(crate::Ticks),
}

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ticks = parse_integer(text.trim().trim_end_matches("ticks").trim_end());
        ticks.map_or_else(|| parse_duration(text).map(Self::Time), |ticks| Ok(Self::Ticks(ticks)))
    }
}

/// A [`Span`] of time met a clock of unknown rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the trace has no clock rate: pass --hz, such as --hz 2.4GHz, or give the time in ticks")]
pub struct NoRate;

impl Span {
    /// Its length on `clock`.
    pub fn ticks(self, clock: &crate::Clock) -> Result<crate::Ticks, NoRate> {
        match self {
            Self::Time(duration) => clock.ticks(duration).ok_or(NoRate),
            Self::Ticks(ticks) => Ok(ticks),
        }
    }
}

/// `1,234,567`.
pub fn count(n: u64) -> String {
    let digits = n.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 event`, `2,000 events`.
pub fn counted(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(n), if n == 1 { "" } else { "s" })
}

/// `a, b, c`, or the first twelve `and more`.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(12).map(|item| item.to_string()).collect();
    first.join(", ") + if items.next().is_some() { " and more" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_exact() {
        assert_eq!(parse_hz("2.4GHz"), Ok(2_400_000_000));
        assert_eq!(parse_hz("31.25 mhz"), Ok(31_250_000));
        assert_eq!(parse_hz("2596139000"), Ok(2_596_139_000));
        for bad in ["", "0", "0.1", "-1", "GHz", "1.2.3GHz", "1THz", "99999999999GHz"] {
            assert!(parse_hz(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn durations_are_read_as_people_and_scripts_write_them() {
        for (text, nanoseconds) in [
            ("0", 0),
            ("1.5s", 1_500_000_000),
            (".25µs", 250),
            ("1_000 μs", 1_000_000),
            ("20MS", 20_000_000),
            ("2min", 120_000_000_000),
            ("2M", 120_000_000_000),
            ("1h30m", 5_400_000_000_000),
            ("1d", 86_400_000_000_000),
            ("0.29999999999999993s", 300_000_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanoseconds)), "{text}");
        }
        for bad in ["", "s", "1.5", "-1s", "2x", ".5h30m", "999y", "18446744073709551615s1000ms"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }
}
