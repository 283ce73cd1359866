//! Durations and sizes, written alike on a command line and in a configuration file.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A time such as `2s`, `250ms` or `1.5m`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "String")]
pub struct Period(pub Duration);

/// A number of bytes such as `4096`, `64K` or `1.5G`. The units are powers of 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "String")]
pub struct Size(pub u64);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a string with a number and a unit")]
enum Written {
    Number(f64),
    Text(String),
}

type Units = &'static [(&'static str, u64)];

const SECOND: u64 = 1_000_000_000;
const TIMES: Units = &[
    ("d", 86_400 * SECOND),
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("min", 60 * SECOND),
    ("s", SECOND),
    ("", SECOND),
    ("ms", 1_000_000),
    ("us", 1000),
    ("µs", 1000),
    ("ns", 1),
];
const SIZES: Units = &[("T", 1 << 40), ("G", 1 << 30), ("M", 1 << 20), ("K", 1 << 10), ("", 1)];

fn parse(text: &str, units: Units) -> Option<u64> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let scale = units.iter().find(|(name, _)| *name == unit.trim())?.1;
    let value = (number.parse::<f64>().ok()? * scale as f64).round();
    (1.0..u64::MAX as f64).contains(&value).then_some(value as u64)
}

fn show(value: u64, units: Units, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (unit, scale) = units.iter().find(|unit| value.is_multiple_of(unit.1)).ok_or(fmt::Error)?;
    write!(f, "{}{unit}", value / scale)
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let period = parse(text, TIMES).map(|nanos| Self(Duration::from_nanos(nanos)));
        period.ok_or_else(|| format!("`{text}` is no time above zero, such as 2s, 250ms or 5m"))
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = parse(text.to_uppercase().trim_end_matches('B').trim_end_matches('I'), SIZES);
        size.map(Self).ok_or_else(|| format!("`{text}` is no size above zero, such as 64K or 2G"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(self.0.as_nanos().try_into().unwrap_or(u64::MAX), TIMES, f)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(self.0, SIZES, f)
    }
}

macro_rules! stored_as_text {
    ($($unit:ty),*) => {$(
        impl TryFrom<Written> for $unit {
            type Error = String;

            fn try_from(written: Written) -> Result<Self, String> {
                match written {
                    Written::Number(number) => number.to_string().parse(),
                    Written::Text(text) => text.parse(),
                }
            }
        }

        impl From<$unit> for String {
            fn from(value: $unit) -> Self {
                value.to_string()
            }
        }
    )*};
}
stored_as_text!(Period, Size);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_and_written() {
        let period = |text: &str| text.parse::<Period>().ok().map(String::from);
        let size = |text: &str| text.parse::<Size>().ok().map(String::from);
        assert_eq!(["1.5", "120s"].map(period), [Some("1500ms".into()), Some("2m".into())]);
        assert_eq!(["1.5MiB", "100"].map(size), [Some("1536K".into()), Some("100".into())]);
        for bad in ["", "0", "-1", "1e9", "2x", "99999999999999999999999"] {
            assert_eq!((period(bad), size(bad)), (None, None), "{bad}");
        }
    }
}
