//! Which groups and events to switch, as users write it.

use hvtrace::{ANY_THREAD, TaskRule, Tasks};
use hvtrace_model::{GroupInfo, glob_matches};

use crate::{Error, Provider, Result, Switch};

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
        let bit = |number: u32| {
            let group = provider.groups.iter().find(|group| group.number == number);
            let named = |term: &str| match term.strip_prefix("0x") {
                Some(_) => parse_number(term).is_some_and(|mask| mask >> number & 1 != 0),
                None => names(term, group.map_or("", |group| &group.name), number),
            };
            u64::from(apply(&self.groups, provider.mask >> number & 1 != 0, named)) << number
        };
        (0..64).map(bit).sum()
    }

    /// Whether `event` is on after the change.
    pub fn enables(&self, event: &Switch) -> bool {
        apply(&self.events, event.enabled, |term| names_switch(term, event))
    }

    /// The filter by task after the change. A first term with a sign adds to `before`.
    pub(crate) fn tasks(&self, before: &Tasks, named: &[GroupInfo]) -> Result<Tasks> {
        let adds = self.tasks.first().is_none_or(|first| first.starts_with(['+', '-']));
        let mut rules: Vec<_> = before.rules().filter(|_| adds).collect();
        let mut takes_others = rules.first().map_or(adds, |first| first.exclude);
        for term in &self.tasks {
            if term == "all" {
                (rules, takes_others) = (Vec::new(), true);
                continue;
            }
            let rule = task_rule(term, named)?;
            rules
                .retain(|old| old.pid != rule.pid || rule.tid != ANY_THREAD && old.tid != rule.tid);
            if rule.exclude == takes_others || rules.iter().any(|old| old.pid == rule.pid) {
                rules.push(rule);
            }
            // The first rule also says what becomes of unmatched tasks: the opposite.
            let needless = rules.iter().take_while(|rule| rule.exclude != takes_others).count();
            rules.drain(..needless);
        }
        if rules.is_empty() && !takes_others {
            return Err(Error::new("that would leave no task; to log nothing, use --logging off"));
        }
        let too_many = || format!("a filter by task has at most {} terms", Tasks::MAX_RULES);
        Tasks::new(&rules).ok_or_else(|| Error::new(too_many()))
    }

    /// Refuses a term that names nothing in any of `providers`.
    pub fn check(&self, providers: &[Provider]) -> Result<()> {
        let needs_kernel = !self.tasks.is_empty() || self.logging.is_some();
        if needs_kernel && providers.iter().all(|provider| provider.logging.is_none()) {
            return Err(Error::new("--tasks and --logging need a kernel's pool; use --groups"));
        }
        let is_mask = |term: &str| {
            parse_number(term).is_some_and(|number| number < 64 || term.starts_with("0x"))
        };
        let groups: Vec<_> = providers.iter().flat_map(|provider| &provider.groups).collect();
        let events: Vec<_> = providers.iter().flat_map(|provider| &provider.events).collect();
        check("group", self.groups.iter().filter(|term| !is_mask(unsigned(term))), &groups)?;
        check("event", self.events.iter(), &events)
    }
}

fn task_rule(term: &str, named: &[GroupInfo]) -> Result<TaskRule> {
    let name = unsigned(term);
    let (process, thread) = name.split_once('/').map_or((name, None), |(p, t)| (p, Some(t)));
    let number = |text| u32::try_from(parse_number(text)?).ok();
    let by_name = || Some(named.iter().find(|it| it.name.as_deref() == Some(process))?.id);
    let ids = number(process).or_else(by_name).zip(thread.map_or(Some(ANY_THREAD), number));
    let advice = "write PID or PID/TID; a name works only if the pool's schema declares it";
    let (pid, tid) = ids.ok_or_else(|| Error::new(format!("`{term}` names no task; {advice}")))?;
    Ok(TaskRule { pid, tid, exclude: term.starts_with('-') })
}

fn check<'a>(
    what: &str,
    terms: impl Iterator<Item = &'a String>,
    switches: &[&Switch],
) -> Result<()> {
    let known = |term: &&str| {
        matches!(*term, "all" | "none") || switches.iter().any(|it| names_switch(term, it))
    };
    let Some(term) = terms.map(|term| unsigned(term)).find(|term| !known(term)) else {
        return Ok(());
    };
    let advice = "`hvtrace list --verbose` shows those there are";
    Err(Error::new(format!("there is no {what} `{term}`; {advice}")))
}

fn unsigned(term: &str) -> &str {
    term.strip_prefix(['+', '-']).unwrap_or(term)
}

fn apply(terms: &[String], was: bool, named: impl Fn(&str) -> bool) -> bool {
    let start = was && terms.first().is_none_or(|first| first.starts_with(['+', '-']));
    terms.iter().fold(start, |on, term| match unsigned(term) {
        "none" => false,
        name if name == "all" || named(name) => !term.starts_with('-'),
        _ => on,
    })
}

fn names_switch(term: &str, switch: &Switch) -> bool {
    let qualified = |(group, name)| {
        switch.group.as_ref().is_some_and(|own| glob_matches(group, own))
            && glob_matches(name, &switch.name)
    };
    names(term, &switch.name, switch.number) || term.split_once(':').is_some_and(qualified)
}

fn names(term: &str, name: &str, number: u32) -> bool {
    parse_number(term)
        .map_or_else(|| !name.is_empty() && glob_matches(term, name), |n| n == u64::from(number))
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
