//! Durations and sizes, written alike on a command line and in a configuration file.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use hvtrace_model::parse_duration;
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

/// The units that values are written in, largest first.
type Units = &'static [(&'static str, u64)];

const SECOND: u64 = 1_000_000_000;
const TIME_UNITS: Units = &[
    ("d", 86_400 * SECOND),
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1000),
    ("ns", 1),
];
const SIZE_UNITS: Units =
    &[("T", 1 << 40), ("G", 1 << 30), ("M", 1 << 20), ("K", 1 << 10), ("", 1)];

/// Writes `value` in the largest unit that divides it, so that it reads back exactly.
fn write_exactly(value: u64, units: Units, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let largest = units.iter().find(|(_, scale)| value.is_multiple_of(*scale));
    let (unit, scale) = largest.ok_or(fmt::Error)?;
    write!(f, "{}{unit}", value / scale)
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_bare_number = text.trim().chars().all(|c| c.is_ascii_digit() || c == '.');
        let unit = if is_bare_number { "s" } else { "" };
        match parse_duration(&format!("{text}{unit}")) {
            Ok(duration) if !duration.is_zero() => Ok(Self(duration)),
            _ => Err(format!("`{text}` is no time above zero, such as 2s, 250ms or 5m")),
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // To bytesize, `K` and `KB` are 1,000 bytes, so ask it for `KiB`.
        let mut binary = text.trim().trim_end_matches(['b', 'B']).to_owned();
        if binary.to_lowercase().ends_with(['k', 'm', 'g', 't', 'p', 'e']) {
            binary.push('i');
        }
        // It gives the greatest number for one that is too great.
        match binary.trim_end().parse() {
            Ok(ByteSize(bytes)) if bytes > 0 && bytes < u64::MAX => Ok(Self(bytes)),
            _ => Err(format!("`{text}` is no size above zero, such as 64K or 2G")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_exactly(self.0.as_nanos().try_into().unwrap_or(u64::MAX), TIME_UNITS, f)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_exactly(self.0, SIZE_UNITS, f)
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
        for text in ["64k", "64KB", "64 KiB", "65536B"] {
            assert_eq!(text.parse(), Ok(Size(65_536)), "{text}");
        }
        assert_eq!(period("1h30m"), Some("90m".into()));
        for bad in ["", "0", "-1", "1e9", "2x", "99999999999999999999999"] {
            assert_eq!((period(bad), size(bad)), (None, None), "{bad}");
        }
    }
}
