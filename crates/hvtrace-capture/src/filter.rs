//! Which groups and events to switch, as users write it.

use hvtrace::{ANY_THREAD, TaskRule, Tasks};
use hvtrace_model::{GroupInfo, glob_matches};

use crate::{Provider, Switch};

/// Why a [`Filter`] cannot be applied.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum FilterError {
    #[error("there is no group `{0}`")]
    NoSuchGroup(String),
    #[error("there is no event `{0}`")]
    NoSuchEvent(String),
    #[error(
        "`{0}` names no task; write PID or PID/TID; a name works only if the pool's schema declares it"
    )]
    NoSuchTask(String),
    #[error("only a kernel's pool can choose tasks, or be started and stopped")]
    NeedsKernel,
    #[error("that would leave no task")]
    NoTaskLeft,
    #[error("a filter by task has at most {} terms", Tasks::MAX_RULES)]
    TooManyTasks,
}

/// Changes to a provider's switches. Each list holds terms, which apply in order:
///
/// | Term | Effect |
/// |---|---|
/// | `sched`, `irq_*`, `3` | On, by name, pattern or number. As the first term, it switches all others off |
/// | `+sched`, `-sched` | On or off; the others stay as they are |
/// | `sched:sched_switch`, `kvm:*` | For events: those of one group |
/// | `all`, `none` | Every one |
/// | `0x1f`, `+0x10`, `-0x10` | For groups: the bits of the mask |
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// Terms for groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Terms for events. An event is logged if both it and its group are on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    /// For a kernel's pool, whose events are logged: `7`, `7/2` for a thread, `-7`, `+7` or `all`.
    /// A process or VM that the schema names may go by that name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    /// Starts or stops a kernel's pool. A recording starts it unless this is `false`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logging: Option<bool>,
}

impl Filter {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The provider's mask after the change.
    pub fn mask(&self, provider: &Provider) -> u64 {
        let enabled = (0..u64::BITS).filter(|&bit| self.enables_group(provider, bit));
        enabled.fold(0, |mask, bit| mask | (1 << bit))
    }

    fn enables_group(&self, provider: &Provider, bit: u32) -> bool {
        let group = provider.groups.iter().find(|group| group.number == bit);
        let name = group.map_or("", |group| &group.name);
        apply(&self.groups, has_bit(provider.mask, bit), |term| {
            if term.starts_with("0x") {
                parse_number(term).is_some_and(|mask| has_bit(mask, bit))
            } else {
                names(term, name, bit)
            }
        })
    }

    /// Whether `event` is on after the change.
    pub fn enables(&self, event: &Switch) -> bool {
        apply(&self.events, event.enabled, |term| names_switch(term, event))
    }

    /// The filter by task after the change. A first term with a sign adds to `before`.
    pub(crate) fn tasks(&self, before: &Tasks, named: &[GroupInfo]) -> Result<Tasks, FilterError> {
        let adds = is_relative(&self.tasks);
        let mut rules: Vec<_> = if adds { before.rules().collect() } else { Vec::new() };
        // A list of rules that starts with an exclusion takes every task that no rule matches.
        let mut takes_others = rules.first().map_or(adds, |first| first.exclude);
        for term in &self.tasks {
            if term == "all" {
                rules.clear();
                takes_others = true;
            } else {
                add_rule(&mut rules, task_rule(term, named)?, takes_others);
            }
        }
        if rules.is_empty() && !takes_others {
            return Err(FilterError::NoTaskLeft);
        }
        Tasks::new(&rules).ok_or(FilterError::TooManyTasks)
    }

    /// Refuses a term that names nothing in any of `providers`.
    pub fn check(&self, providers: &[Provider]) -> Result<(), FilterError> {
        let needs_kernel = !self.tasks.is_empty() || self.logging.is_some();
        if needs_kernel && providers.iter().all(|provider| provider.logging.is_none()) {
            return Err(FilterError::NeedsKernel);
        }
        for term in self.groups.iter().map(|term| unsigned(term)) {
            let groups = providers.iter().flat_map(|provider| &provider.groups);
            if !is_bit_or_mask(term) && !names_any(term, groups) {
                return Err(FilterError::NoSuchGroup(term.into()));
            }
        }
        for term in self.events.iter().map(|term| unsigned(term)) {
            if !names_any(term, providers.iter().flat_map(|provider| &provider.events)) {
                return Err(FilterError::NoSuchEvent(term.into()));
            }
        }
        Ok(())
    }
}

fn task_rule(term: &str, named: &[GroupInfo]) -> Result<TaskRule, FilterError> {
    let (process, tid) = match unsigned(term).split_once('/') {
        Some((process, thread)) => (process, parse_id(thread)),
        None => (unsigned(term), Some(ANY_THREAD)),
    };
    let by_name = named.iter().find(|group| group.name.as_deref() == Some(process));
    match (parse_id(process).or(by_name.map(|group| group.id)), tid) {
        (Some(pid), Some(tid)) => Ok(TaskRule { pid, tid, exclude: term.starts_with('-') }),
        _ => Err(FilterError::NoSuchTask(term.into())),
    }
}

/// Adds `rule` in the place of those that it overrides, and keeps what `takes_others` says.
fn add_rule(rules: &mut Vec<TaskRule>, rule: TaskRule, takes_others: bool) {
    rules.retain(|old| old.pid != rule.pid || (rule.tid != ANY_THREAD && old.tid != rule.tid));
    let differs_from_others = rule.exclude == takes_others;
    if differs_from_others || rules.iter().any(|old| old.pid == rule.pid) {
        rules.push(rule);
    }
    // Leading rules that only agree with the others' fate would reverse it.
    let needless = rules.iter().take_while(|rule| rule.exclude != takes_others).count();
    rules.drain(..needless);
}

fn has_bit(mask: u64, bit: u32) -> bool {
    mask & (1 << bit) != 0
}

fn is_bit_or_mask(term: &str) -> bool {
    parse_number(term).is_some_and(|number| number < 64 || term.starts_with("0x"))
}

fn unsigned(term: &str) -> &str {
    term.strip_prefix(['+', '-']).unwrap_or(term)
}

/// Whether `terms` change what there is. Otherwise they start from nothing.
fn is_relative(terms: &[String]) -> bool {
    terms.first().is_none_or(|first| first.starts_with(['+', '-']))
}

/// The state of one switch after `terms`. `is_named` says whether an unsigned term means it.
fn apply(terms: &[String], was_on: bool, is_named: impl Fn(&str) -> bool) -> bool {
    let mut is_on = was_on && is_relative(terms);
    for term in terms {
        match unsigned(term) {
            "none" => is_on = false,
            name if name == "all" || is_named(name) => is_on = !term.starts_with('-'),
            _ => {}
        }
    }
    is_on
}

fn names_any<'a>(term: &str, mut switches: impl Iterator<Item = &'a Switch>) -> bool {
    matches!(term, "all" | "none") || switches.any(|switch| names_switch(term, switch))
}

fn names_switch(term: &str, switch: &Switch) -> bool {
    if let (Some((group, name)), Some(own_group)) = (term.split_once(':'), &switch.group)
        && glob_matches(group, own_group)
        && glob_matches(name, &switch.name)
    {
        return true;
    }
    names(term, &switch.name, switch.number)
}

fn names(term: &str, name: &str, number: u32) -> bool {
    match parse_number(term) {
        Some(wanted) => wanted == u64::from(number),
        None => !name.is_empty() && glob_matches(term, name),
    }
}

fn parse_id(text: &str) -> Option<u32> {
    parse_number(text)?.try_into().ok()
}

/// A decimal number, or a hexadecimal one after `0x`.
fn parse_number(text: &str) -> Option<u64> {
    let digits = text.replace('_', "");
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => digits.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provider() -> Provider {
        let group = |name: &str, number| Switch { name: name.into(), number, ..Switch::default() };
        let groups = vec![group("sched", 0), group("irq_hard", 1), group("irq_soft", 63)];
        Provider { mask: 0b101, groups, ..Provider::default() }
    }

    fn groups(terms: &str) -> Filter {
        Filter { groups: terms.split(',').map(String::from).collect(), ..Filter::default() }
    }

    #[test]
    fn terms_apply_in_order() {
        for (terms, mask) in [
            ("irq_hard", 0b10),
            ("+irq_hard", 0b111),
            ("-SCHED", 0b100),
            ("irq_*,-1", 1 << 63),
            ("*r*o*t", 1 << 63),
            ("all,-sched", !1),
            ("none", 0),
            ("0x30,3", 0x38),
            ("-0x4", 1),
        ] {
            assert_eq!(groups(terms).mask(&provider()), mask, "{terms}");
            groups(terms).check(&[provider()]).unwrap();
        }
        assert_eq!(Filter::default().mask(&provider()), 0b101);
    }

    #[test]
    fn task_terms_replace_or_add() {
        let named = [GroupInfo { id: 4, name: Some("fs".into()), kind: None }];
        let after = |before: &Tasks, terms: &str| {
            let tasks = terms.split(',').map(String::from).collect();
            Filter { tasks, ..Filter::default() }.tasks(before, &named)
        };
        for (before, terms, expected) in [
            ("all", "7,fs/2,-7/1", "7,4/2,-7/1"),
            ("all", "-7,+7/1", "-7,7/1"),
            ("all", "+7", ""),
            ("7", "8", "8"),
            ("7", "+8,-7", "8"),
            ("7", "all,-8", "-8"),
            ("-7,-8", "+7", "-8"),
        ] {
            let tasks = after(&after(&Tasks::ALL, before).unwrap(), terms).unwrap();
            let rules: Vec<_> = tasks.rules().map(|rule| rule.to_string()).collect();
            assert_eq!(rules.join(","), expected, "{before} then {terms}");
        }
        for terms in ["net", "7/", "7/x", "", "4294967296", "7,-7", "1,2,3,4,5,6,7,8,9"] {
            assert!(after(&Tasks::ALL, terms).is_err(), "{terms}");
        }
    }

    #[test]
    fn a_term_that_names_nothing_is_refused() {
        for terms in ["shed", "64", "+", "0xg", "sched,x*"] {
            assert!(groups(terms).check(&[provider()]).is_err(), "{terms}");
        }
    }
}
