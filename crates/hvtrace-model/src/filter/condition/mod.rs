//! `--where`: comparisons of an event's fields.

mod compile;
mod parse;

use std::collections::BTreeSet;
use std::str::FromStr;

pub(super) use compile::Test;

use super::{FilterError, did_you_mean};
use crate::{EventType, Kind};

/// A condition such as `reason == HLT and (port >= 0x3f8 or not write)`.
///
/// A comparison is false for an event that lacks its field.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    text: String,
    root: Node,
}

#[derive(Clone, Debug, PartialEq)]
enum Node {
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    Compare(Comparison),
}

#[derive(Clone, Debug, PartialEq)]
struct Comparison {
    field: Word,
    /// A field alone asks whether it is set.
    against: Option<(Operator, Word)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `~`: fits a glob.
    Matches,
    /// `&`: shares a bit.
    AnyBit,
}

/// A name or a value. What it is depends on the field beside it.
#[derive(Clone, Debug, PartialEq)]
struct Word {
    text: String,
    quoted: bool,
    /// Its byte offset in the condition.
    at: usize,
}

/// What is wrong, and at which byte of the condition.
struct Mistake {
    at: usize,
    message: String,
}

impl Mistake {
    /// The message, then the condition with a caret under the place.
    fn shown_in(self, text: &str) -> FilterError {
        const CONTEXT: usize = 40;
        let column = text[..self.at].chars().count();
        let skipped = column.saturating_sub(CONTEXT);
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let excerpt: String = text.chars().skip(skipped).take(2 * CONTEXT).map(visible).collect();
        let indent = " ".repeat(column - skipped);
        FilterError(format!("column {}: {}\n  {excerpt}\n  {indent}^", column + 1, self.message))
    }
}

impl FromStr for Condition {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        let root = parse::parse(text).map_err(|mistake| mistake.shown_in(text))?;
        Ok(Self { text: text.into(), root })
    }
}

impl Condition {
    pub(super) fn compile(&self, event: &EventType) -> Test {
        self.root.compile(event)
    }

    /// Fails if some comparison makes sense for none of `types`.
    pub(super) fn check(&self, types: &[&EventType]) -> Result<(), FilterError> {
        let shown = |mistake: Mistake| mistake.shown_in(&self.text);
        self.root.check(types).map_err(|error| FilterError(format!("--where, {}", shown(error))))
    }
}

impl Node {
    fn check(&self, types: &[&EventType]) -> Result<(), Mistake> {
        match self {
            Self::All(nodes) | Self::Any(nodes) => nodes.iter().try_for_each(|n| n.check(types)),
            Self::Not(node) => node.check(types),
            Self::Compare(comparison) => comparison.check(types),
        }
    }
}

impl Comparison {
    fn check(&self, types: &[&EventType]) -> Result<(), Mistake> {
        if types.iter().any(|event| self.compile(event).is_some()) {
            return Ok(());
        }
        let name = &self.field.text;
        let fields = || types.iter().filter_map(|event| event.field(name));
        let (Some(_), Some((operator, value))) = (fields().next(), &self.against) else {
            let known = types.iter().flat_map(|event| &event.fields).map(|f| f.name.as_str());
            let hint = suggest(name, known.collect(), "fields");
            let message = format!("no selected event has a field `{name}`{hint}");
            return Err(Mistake { at: self.field.at, message });
        };
        let labels = fields().filter_map(|field| match &field.kind {
            Kind::Enum(labels) => Some(labels.values().map(String::as_str)),
            _ => None,
        });
        let labels: BTreeSet<_> = labels.flatten().collect();
        let text = &value.text;
        let message = match operator {
            Operator::AnyBit => format!("`&` needs two integers, not `{name}` and `{text}`"),
            _ if !labels.is_empty() => {
                let hint = match field_with_label(types, text) {
                    Some(other) => format!("; did you mean the field `{other}`?"),
                    None => suggest(text, labels, "values"),
                };
                format!("`{name}` has no value `{text}`{hint}")
            }
            Operator::Matches => format!("`~` is for text and named values; `{name}` is neither"),
            _ => format!("`{name}` holds numbers, and `{text}` is neither a number nor a field"),
        };
        Err(Mistake { at: value.at, message })
    }
}

/// The name of a field that has `label` among its values.
fn field_with_label<'a>(types: &[&'a EventType], label: &str) -> Option<&'a str> {
    let field = types.iter().flat_map(|event| &event.fields).find(|field| match &field.kind {
        Kind::Enum(labels) => labels.values().any(|known| known.eq_ignore_ascii_case(label)),
        _ => false,
    });
    field.map(|field| field.name.as_str())
}

/// The names most like `wrong`, or else all of them if they are few.
fn suggest(wrong: &str, known: BTreeSet<&str>, what: &str) -> String {
    match did_you_mean(wrong, known.iter().copied()) {
        none if none.is_empty() && (1..=16).contains(&known.len()) => {
            format!("; the {what} are {}", Vec::from_iter(known).join(", "))
        }
        hint => hint,
    }
}
