//! Which events and which CPUs to trace, as users write them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use hvtrace_model::glob_matches;

use super::error::XenError;

const SUBCLASSES: u32 = 0xf000;

/// Xen's event mask. An event passes if the mask has its class (bits 16 and up) and its subclass
/// (bits 12 to 15), so subclasses of different classes cannot be chosen apart.
///
/// It parses from names and numbers joined by commas, such as `sched,hvm-entryexit` or `0x2f000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventMask(pub u32);

impl EventMask {
    /// Every event.
    pub const ALL: Self = Self(0x0fff_f000);

    /// Each class and subclass: its name and its mask.
    pub const NAMES: &[(&str, u32)] = &[
        ("all", Self::ALL.0),
        ("gen", 0x0001_f000),
        ("sched", 0x0002_f000),
        ("sched-min", 0x0002_1000),
        ("sched-class", 0x0002_2000),
        ("sched-verbose", 0x0002_8000),
        ("dom0op", 0x0004_f000),
        ("hvm", 0x0008_f000),
        ("hvm-entryexit", 0x0008_1000),
        ("hvm-handler", 0x0008_2000),
        ("hvm-emul", 0x0008_4000),
        ("mem", 0x0010_f000),
        ("pv", 0x0020_f000),
        ("shadow", 0x0040_f000),
        ("hw", 0x0080_f000),
        ("hw-pm", 0x0080_1000),
        ("hw-irq", 0x0080_2000),
        ("guest", 0x0800_f000),
    ];

    /// Whether Xen logs this event, or any event of this class or subclass.
    pub fn passes(self, event: u32) -> bool {
        let common = self.0 & event;
        common >> 16 != 0 && common & SUBCLASSES != 0
    }

    /// The mask after a filter's terms: each adds its bits or, after `-`, takes them away.
    /// A first term with no sign starts from nothing.
    pub(super) fn after(self, terms: &[String]) -> Result<Self, XenError> {
        let relative = terms.first().is_none_or(|first| first.starts_with(['+', '-']));
        let mut mask = if relative { self.0 } else { 0 };
        for term in terms {
            let name = term.strip_prefix(['+', '-']).unwrap_or(term);
            if name == "none" {
                mask = 0;
                continue;
            }
            let bits = Self::named_by(name);
            match (term.starts_with('-'), bits & SUBCLASSES) {
                (false, _) => mask |= bits,
                _ if bits == 0 => {}
                (true, SUBCLASSES) => mask &= !(bits & !SUBCLASSES),
                (true, _) => return Err(XenError::CannotSwitchOff(name.into())),
            }
        }
        Ok(Self(mask))
    }

    /// A mask, a pattern of names, or a class's bit. None if the term is another provider's.
    fn named_by(term: &str) -> u32 {
        let number = c_integer(term);
        if term.starts_with("0x") {
            return number.unwrap_or(0) as u32;
        }
        let fits = |name, bits: u32| match number {
            Some(bit) => bits != Self::ALL.0 && bit == u64::from(bits.ilog2()),
            None if name == "all" => term == name,
            None => glob_matches(term, name),
        };
        Self::NAMES
            .iter()
            .filter(|&&(name, bits)| fits(name, bits))
            .fold(0, |mask, (_, bits)| mask | bits)
    }
}

impl FromStr for EventMask {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut mask = 0;
        for word in text.split([',', '|']).map(str::trim) {
            let name = word.to_ascii_lowercase().replace('_', "-");
            let named =
                Self::NAMES.iter().find(|(known, _)| *known == name.trim_start_matches("trc-"));
            let bits = named.map(|&(_, bits)| bits).or_else(|| c_integer(word)?.try_into().ok());
            mask |= bits.ok_or_else(|| {
                let names: Vec<_> = Self::NAMES.iter().map(|(name, _)| *name).collect();
                format!("{word:?} is neither a 32-bit number nor one of {}", names.join(", "))
            })?;
        }
        Ok(Self(mask))
    }
}

impl fmt::Display for EventMask {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#010x}", self.0)
    }
}

/// A number as xentrace's flags take it: decimal, `0x` hexadecimal or `0` octal.
pub fn c_integer(text: &str) -> Option<u64> {
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&text[2..], 16).ok(),
        [b'0', _, ..] => u64::from_str_radix(text, 8).ok(),
        _ => text.parse().ok(),
    }
}

/// Which physical CPUs to trace. It parses from `all`, a hexadecimal mask of any length, or a list
/// such as `0,2,5-7`, `-3` or `3-`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum CpuChoice {
    /// Every CPU.
    #[default]
    All,
    /// The set bits of a mask. Those beyond the host's CPUs do not matter.
    Mask(Vec<u32>),
    /// Ranges of CPUs; an open one ends at `u32::MAX`.
    List(Vec<RangeInclusive<u32>>),
}

impl CpuChoice {
    /// Whether this CPU is chosen.
    pub fn contains(&self, cpu: u32) -> bool {
        match self {
            Self::All => true,
            Self::Mask(cpus) => cpus.contains(&cpu),
            Self::List(ranges) => ranges.iter().any(|range| range.contains(&cpu)),
        }
    }

    /// The highest CPU that a list spells out.
    pub(super) fn highest_named(&self) -> Option<u32> {
        let Self::List(ranges) = self else { return None };
        ranges
            .iter()
            .map(|range| if *range.end() == u32::MAX { *range.start() } else { *range.end() })
            .max()
    }
}

impl FromStr for CpuChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let choice = match text.trim().to_ascii_lowercase().as_str() {
            "all" => Some(Self::All),
            text if text.starts_with("0x") => set_bits(&text[2..]).map(Self::Mask),
            text => text.split(',').map(cpu_range).collect::<Option<_>>().map(Self::List),
        };
        choice.ok_or_else(|| {
            "expected `all`, a mask such as 0xf, or rising ranges such as 0,2,5-7 or -3 or 3-"
                .into()
        })
    }
}

fn set_bits(hex: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for (digit, first) in hex.chars().rev().zip((0..).step_by(4)) {
        let digit = digit.to_digit(16)?;
        cpus.extend((0..4).filter(|bit| digit >> bit & 1 != 0).map(|bit| first + bit));
    }
    (!cpus.is_empty()).then_some(cpus)
}

fn cpu_range(text: &str) -> Option<RangeInclusive<u32>> {
    let number = |text: &str| text.trim().parse::<u32>().ok();
    let end = |text: &str, open| if text.trim().is_empty() { Some(open) } else { number(text) };
    let range = match text.split_once('-') {
        Some((first, last)) => end(first, 0)?..=end(last, u32::MAX)?,
        None => number(text)?..=number(text)?,
    };
    (!range.is_empty()).then_some(range)
}

/// Rising CPU numbers as a list that [`CpuChoice`] reads back: `0-3,7`.
pub(super) fn cpu_list(cpus: &[u32]) -> String {
    let runs = cpus.chunk_by(|this, next| this + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_cpu_list() {
        for (text, of_forty) in [
            ("0-3", "0-3"),
            ("0,2,5-7", "0,2,5-7"),
            ("-3", "0-3"),
            ("-3,7", "0-3,7"),
            ("3-", "3-39"),
            ("all", "0-39"),
            ("0-0", "0"),
            ("0x15", "0,2,4"),
            ("0XF00000001", "0,32-35"),
        ] {
            let choice: CpuChoice = text.parse().unwrap();
            assert_eq!(
                cpu_list(&Vec::from_iter((0..40).filter(|&cpu| choice.contains(cpu)))),
                of_forty
            );
        }
        for text in ["", "3-1", "1,,2", "1-2-3", "0x", "0x0", "0xg", "one", "99999999999", "é"] {
            assert!(text.parse::<CpuChoice>().is_err(), "{text}");
        }
    }

    #[test]
    fn filter_terms_add_and_remove_classes() {
        let after = |terms: &str| {
            EventMask(0x2f000).after(&Vec::from_iter(terms.split(' ').map(String::from)))
        };
        for (terms, mask) in [
            ("hvm", 0x8f000),
            ("+hvm", 0xaf000),
            ("all -pv -mem", 0x0fcf_f000),
            ("none hw-irq", 0x80_2000),
            ("hvm-e* 0x21000", 0xa5000),
            ("19 mine -yours", 0x8f000),
        ] {
            assert_eq!(after(terms).ok(), Some(EventMask(mask)), "{terms}");
        }
        assert!(after("-sched-verbose").unwrap_err().to_string().contains("name what to keep"));
    }

    #[test]
    fn events_by_name_and_number() {
        for (text, mask) in [
            ("sched", 0x2f000),
            ("TRC_HVM_ENTRYEXIT", 0x81000),
            ("sched-min, hvm-handler", 0xa3000),
            ("0xfffff000", 0xffff_f000),
            ("192512|mem", 0x12f000),
        ] {
            assert_eq!(text.parse(), Ok(EventMask(mask)));
        }
        for text in ["", "shed", "0x100000000", "-1", "sched,"] {
            assert!(text.parse::<EventMask>().unwrap_err().contains("hvm-entryexit"), "{text}");
        }
        assert!(EventMask(0xa1000).passes(0x81002) && !EventMask(0xa1000).passes(0x82001));
    }
}
