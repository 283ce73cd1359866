//! `--cpu`: lists and ranges.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::FilterError;

/// CPUs, written as `0,2,8-15`. The default has all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuSet {
    /// Sorted and apart; `None` for every CPU.
    ranges: Option<Vec<RangeInclusive<u32>>>,
}

impl CpuSet {
    /// Whether it restricts nothing.
    pub fn is_all(&self) -> bool {
        self.ranges.is_none()
    }

    /// Whether `cpu` is selected.
    #[inline]
    pub fn contains(&self, cpu: u32) -> bool {
        self.ranges.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&cpu)))
    }

    fn from_ranges(mut ranges: Vec<RangeInclusive<u32>>) -> Self {
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let touches = *next.start() <= kept.end().saturating_add(1);
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        Self { ranges: Some(ranges) }
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self::from_ranges(cpus.into_iter().map(|cpu| cpu..=cpu).collect())
    }
}

impl FromStr for CpuSet {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        if text == "all" {
            return Ok(Self::default());
        }
        let range = |item: &str| {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            match (low.trim().parse::<u32>(), high.trim().parse()) {
                (Ok(low), Ok(high)) if low <= high => Ok(low..=high),
                _ => Err(FilterError(format!(
                    "`{item}` is not a CPU or a rising range; write a list such as 0,2,8-15"
                ))),
            }
        };
        text.split(',').map(range).collect::<Result<_, _>>().map(Self::from_ranges)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = |range: &RangeInclusive<u32>| match (range.start(), range.end()) {
            (low, high) if low == high => low.to_string(),
            (low, high) => format!("{low}-{high}"),
        };
        match self.ranges.as_deref() {
            None => f.write_str("all"),
            Some([]) => f.write_str("none"),
            Some(ranges) => f.write_str(&ranges.iter().map(item).collect::<Vec<_>>().join(",")),
        }
    }
}
