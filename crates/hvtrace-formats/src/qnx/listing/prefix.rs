//! The start of each event's line, from a format such as `t:0x%08c CPU:%02C`.

use std::fmt::Write;
use std::str::FromStr;

const LETTERS: &str = "cCetZz";

/// A format for traceprinter's `-p`.
#[derive(Clone, Debug)]
pub struct Prefix(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Value { letter: char, width: u8, left: bool, zeros: bool },
}

/// What a prefix can show.
pub(super) struct Line<'a> {
    pub cycles: u64,
    pub cpu: u32,
    pub number: u64,
    pub microseconds: Option<u128>,
    pub class: &'a str,
    pub name: &'a str,
}

impl FromStr for Prefix {
    type Err = String;

    fn from_str(mut format: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((text, rest)) = format.split_once('%') {
            pieces.push(Piece::Text(text.into()));
            let after = rest.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit());
            let flags = &rest[..rest.len() - after.len()];
            let digits = flags.strip_prefix('-').unwrap_or(flags);
            let width = if digits.is_empty() { Some(0) } else { digits.parse().ok() };
            pieces.push(match (after.chars().next(), width) {
                (Some('%'), _) => Piece::Text("%".into()),
                (Some(letter), Some(width)) if LETTERS.contains(letter) => Piece::Value {
                    letter,
                    width,
                    left: digits != flags,
                    zeros: flags.starts_with('0'),
                },
                _ => {
                    return Err(
                        "after %, expected a width up to 255 and then c, C, e, t, Z or z".into()
                    );
                }
            });
            format = &after[1..];
        }
        pieces.push(Piece::Text(format.into()));
        Ok(Self(pieces))
    }
}

impl Prefix {
    /// That of QNX 6 if `old`, and else that of later releases.
    pub(super) fn usual(old: bool) -> Self {
        let format =
            if old { "t:0x%08c CPU:%02C %-8Z:%z" } else { "t:0x%08c CPU:%02C %-16Z:%-18z" };
        format.parse().expect("both formats are valid")
    }

    pub(super) fn write(&self, line: &Line<'_>, out: &mut String) {
        for piece in &self.0 {
            let (letter, width, left, zeros) = match *piece {
                Piece::Text(ref text) => {
                    *out += text;
                    continue;
                }
                Piece::Value { letter, width, left, zeros } => (letter, width, left, zeros),
            };
            let start = out.len();
            _ = match (letter, line.microseconds) {
                ('c', _) => write!(out, "{:x}", line.cycles),
                ('C', _) => write!(out, "{}", line.cpu),
                ('e', _) => write!(out, "{}", line.number),
                ('t', Some(microseconds)) => write!(out, "{microseconds}"),
                ('t', None) => out.write_char('?'),
                ('Z', _) => out.write_str(line.class),
                _ => out.write_str(line.name),
            };
            let at = if left { out.len() } else { start };
            for _ in out.len() - start..width.into() {
                out.insert(at, if zeros { '0' } else { ' ' });
            }
        }
    }
}
