//! A condition for one event type: fields found, labels turned to numbers, constants folded.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::{Comparison, Node, Operator, Word};
use crate::units::parse_integer;
use crate::{EventType, Field, Glob, Kind, Value, glob_matches};

#[derive(Clone, Debug)]
pub(in crate::filter) enum Test {
    Constant(bool),
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Box<Test>),
    Field(Box<(Field, Check)>),
}

#[derive(Clone, Debug)]
pub(in crate::filter) enum Check {
    /// Neither zero nor empty.
    IsSet,
    Number(Operator, Number),
    /// Whether the value is among those whose labels fit, which are sorted.
    Among(Vec<u64>, bool),
    Text(Operator, String),
    Glob(Glob),
    Field(Operator, Field),
}

#[derive(Clone, Copy, Debug)]
pub(in crate::filter) enum Number {
    /// Wide enough to compare any signed field with any unsigned one.
    Integer(i128),
    Float(f64),
}

impl Node {
    pub(super) fn compile(&self, event: &EventType) -> Test {
        let compile = |node: &Self| node.compile(event);
        match self {
            Self::All(nodes) => Test::all(nodes.iter().map(compile)),
            Self::Any(nodes) => Test::join(nodes.iter().map(compile), true, Test::Any),
            Self::Not(node) => match compile(node) {
                Test::Constant(answer) => Test::Constant(!answer),
                test => Test::Not(Box::new(test)),
            },
            Self::Compare(comparison) => comparison.compile(event).unwrap_or(Test::Constant(false)),
        }
    }
}

impl Comparison {
    /// `None` if the type lacks the field, or the value means nothing beside it.
    pub(super) fn compile(&self, event: &EventType) -> Option<Test> {
        let field = event.field(&self.field.text)?;
        let check = match &self.against {
            None => Check::IsSet,
            Some((operator, value)) => Check::new(event, &field.kind, *operator, value)?,
        };
        Some(Test::Field(Box::new((field.clone(), check))))
    }
}

impl Check {
    fn new(event: &EventType, kind: &Kind, operator: Operator, value: &Word) -> Option<Self> {
        let text = &value.text;
        let by_label = || Self::by_label(kind, operator, text);
        let by_number = || match (operator, Number::parse(text)?) {
            (Operator::AnyBit, Number::Float(_)) => None,
            (_, number) => Some(Self::Number(operator, number)),
        };
        let by_field = || Some(Self::Field(operator, event.field(text)?.clone()));
        match (kind, operator) {
            (Kind::Text | Kind::Bytes, Operator::AnyBit) => None,
            (Kind::Text, _) => Some(Self::by_text(operator, text)),
            (Kind::Bytes, _) => {
                Some(Self::by_text(operator, &text.trim_start_matches("0x").to_lowercase()))
            }
            (_, Operator::Matches) => by_label(),
            _ if value.quoted => by_label().or_else(by_number),
            _ => by_number().or_else(by_label).or_else(by_field),
        }
    }

    fn by_text(operator: Operator, text: &str) -> Self {
        match operator {
            Operator::Matches => Self::Glob(Glob::new(text)),
            _ => Self::Text(operator, text.to_owned()),
        }
    }

    fn by_label(kind: &Kind, operator: Operator, text: &str) -> Option<Self> {
        let Kind::Enum(labels) = kind else { return None };
        let fits = |label: &String| match operator {
            Operator::Matches => glob_matches(text, label),
            _ => label.eq_ignore_ascii_case(text),
        };
        let values: Vec<_> = labels.iter().filter(|(_, l)| fits(l)).map(|(&n, _)| n).collect();
        let &first = values.first()?;
        Some(match operator {
            Operator::Equal | Operator::Matches => Self::Among(values, true),
            Operator::NotEqual => Self::Among(values, false),
            _ => Self::Number(operator, Number::Integer(first.into())),
        })
    }

    fn holds(&self, value: Value<'_>, payload: &[u8], big_endian: bool) -> bool {
        let compare = |operator: &Operator, right: Option<Number>| {
            Number::of(value).zip(right).is_some_and(|(left, right)| operator.numbers(left, right))
        };
        match (self, value) {
            (Self::Number(Operator::NotEqual, _), Value::Array(mut items)) => {
                items.all(|item| self.holds(item, payload, big_endian))
            }
            (_, Value::Array(mut items)) => items.any(|item| self.holds(item, payload, big_endian)),
            (Self::IsSet, Value::Text(bytes) | Value::Bytes(bytes)) => !bytes.is_empty(),
            (Self::IsSet, _) => compare(&Operator::NotEqual, Some(Number::Integer(0))),
            (Self::Number(operator, number), _) => compare(operator, Some(*number)),
            (Self::Field(operator, other), _) => {
                compare(operator, other.read(payload, big_endian).and_then(Number::of))
            }
            (Self::Among(values, wanted), _) => {
                value.integer().is_some_and(|n| values.binary_search(&n).is_ok() == *wanted)
            }
            (Self::Text(operator, wanted), _) => {
                text_of(value).is_some_and(|text| operator.allows((*text).cmp(wanted.as_bytes())))
            }
            (Self::Glob(glob), _) => {
                text_of(value).is_some_and(|text| glob.matches(&String::from_utf8_lossy(&text)))
            }
        }
    }
}

/// What a value is compared with text as: bytes are written in hexadecimal.
fn text_of(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    match value {
        Value::Text(text) => Some(Cow::Borrowed(text)),
        Value::Bytes(bytes) => {
            let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            Some(digits.map(|digit| b"0123456789abcdef"[usize::from(digit)]).collect())
        }
        _ => None,
    }
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        match (text, parse_integer(digits)) {
            (_, Some(magnitude)) => Some(Self::Integer(sign * i128::from(magnitude))),
            ("true", _) => Some(Self::Integer(1)),
            ("false", _) => Some(Self::Integer(0)),
            _ => text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float),
        }
    }

    fn of(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Signed(n) => Some(Self::Integer(n.into())),
            Value::Float(x) => Some(Self::Float(x)),
            other => other.integer().map(|n| Self::Integer(n.into())),
        }
    }

    fn float(self) -> f64 {
        match self {
            Self::Integer(n) => n as f64,
            Self::Float(x) => x,
        }
    }
}

impl Operator {
    fn numbers(self, left: Number, right: Number) -> bool {
        match (left, right) {
            (Number::Integer(a), Number::Integer(b)) if self == Self::AnyBit => a & b != 0,
            (Number::Integer(a), Number::Integer(b)) => self.allows(a.cmp(&b)),
            _ => left.float().partial_cmp(&right.float()).is_some_and(|order| self.allows(order)),
        }
    }

    fn allows(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
            Self::Matches | Self::AnyBit => false,
        }
    }
}

impl Test {
    pub fn all(tests: impl Iterator<Item = Self>) -> Self {
        Self::join(tests, false, Self::All)
    }

    /// Joins tests, of which any one that gives `decisive` decides.
    fn join(
        tests: impl Iterator<Item = Self>,
        decisive: bool,
        many: fn(Vec<Self>) -> Self,
    ) -> Self {
        let mut open: Vec<_> = tests.filter(|test| test.constant() != Some(!decisive)).collect();
        match open.len() {
            _ if open.iter().any(|test| test.constant().is_some()) => Self::Constant(decisive),
            0 => Self::Constant(!decisive),
            1 => open.remove(0),
            _ => many(open),
        }
    }

    #[inline]
    pub fn constant(&self) -> Option<bool> {
        if let Self::Constant(answer) = *self { Some(answer) } else { None }
    }

    pub fn holds(&self, payload: &[u8], big_endian: bool) -> bool {
        match self {
            Self::Constant(answer) => *answer,
            Self::All(tests) => tests.iter().all(|test| test.holds(payload, big_endian)),
            Self::Any(tests) => tests.iter().any(|test| test.holds(payload, big_endian)),
            Self::Not(test) => !test.holds(payload, big_endian),
            Self::Field(test) => {
                let (field, check) = &**test;
                let value = field.read(payload, big_endian);
                value.is_some_and(|value| check.holds(value, payload, big_endian))
            }
        }
    }
}
