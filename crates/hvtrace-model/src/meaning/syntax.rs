//! The syntax of a meaning or a declaration: `name(role = argument, ...)`.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Argument<'a> {
    Number(u64),
    /// A field's name, or else a literal.
    Word(&'a str),
    Quoted(&'a str),
}

#[derive(Debug)]
pub(super) struct Call<'a> {
    pub name: &'a str,
    roles: Vec<(&'a str, Argument<'a>)>,
}

impl<'a> Call<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let text = text.trim();
        let (name, mut rest) = match text.split_once('(') {
            Some((name, rest)) => (name, rest.strip_suffix(')').ok_or("it lacks a closing `)`")?),
            None => (text, ""),
        };
        let mut roles = Vec::new();
        while !rest.trim().is_empty() {
            let (role, tail) = rest.split_once('=').ok_or("write each role as `role = value`")?;
            let tail = tail.trim_start();
            let argument;
            (argument, rest) = if let Some(quoted) = tail.strip_prefix('"') {
                let (inside, after) = quoted.split_once('"').ok_or("a quote is not closed")?;
                (Argument::Quoted(inside), after.trim_start().trim_start_matches(','))
            } else {
                let (word, after) = tail.split_once(',').unwrap_or((tail, ""));
                (unquoted(word.trim())?, after)
            };
            roles.push((role.trim(), argument));
        }
        Ok(Self { name: name.trim(), roles })
    }

    /// Removes a role, so that those left at the end are the ones not understood.
    pub fn take(&mut self, role: &str) -> Option<Argument<'a>> {
        let index = self.roles.iter().position(|&(name, _)| name == role)?;
        Some(self.roles.remove(index).1)
    }

    pub fn has(&self, role: &str) -> bool {
        self.roles.iter().any(|&(name, _)| name == role)
    }

    /// Takes each role as the name of its number.
    pub fn into_labels(self) -> Result<BTreeMap<u64, String>, String> {
        let label = |(name, argument): (&str, Argument<'_>)| match argument {
            Argument::Number(number) => Ok((number, name.into())),
            _ => Err(format!("`{name}` needs a number")),
        };
        self.roles.into_iter().map(label).collect()
    }

    pub fn finish(self) -> Result<(), String> {
        match self.roles.first() {
            Some((role, _)) => {
                Err(format!("`{}` has no role `{role}`, or has it twice", self.name))
            }
            None => Ok(()),
        }
    }
}

fn unquoted(word: &str) -> Result<Argument<'_>, String> {
    if word.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return Ok(Argument::Word(word));
    }
    let digits = word.replace(['_', ' '], "");
    let number = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse().or_else(|_| digits.parse::<i64>().map(|signed| signed as u64)),
    };
    number.map(Argument::Number).map_err(|_| format!("`{word}` is no field, word or number"))
}

impl<'a> Argument<'a> {
    pub fn text(self) -> Option<&'a str> {
        match self {
            Self::Word(text) | Self::Quoted(text) => Some(text),
            Self::Number(_) => None,
        }
    }
}
