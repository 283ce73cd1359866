//! A rules file.

use std::fmt::Display;
use std::str::FromStr;

use hvtrace_engine::DelayKind;
use hvtrace_model::{CpuSet, VmSelector};
use serde::{Deserialize, Deserializer};

use super::requirement::Requirement;

/// The contents of a rules file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    /// One for each `[[rule]]`.
    #[serde(rename = "rule", default, deserialize_with = "applicable")]
    pub rules: Vec<Rule>,
}

/// One budget, and what it applies to.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// What to call it; by default, its requirement.
    pub name: Option<String>,
    /// What must hold.
    #[serde(deserialize_with = "parsed")]
    pub require: Requirement,
    /// Only these VMs or processes, by id or name.
    #[serde(default, deserialize_with = "parsed")]
    pub vm: VmSelector,
    /// Only these threads, by id or name. Once the file is read, `vm` has them too.
    #[serde(default, deserialize_with = "parsed")]
    thread: String,
    /// Only this vCPU or thread.
    pub vcpu: Option<u32>,
    /// Only these CPUs.
    #[serde(default, deserialize_with = "parsed")]
    pub cpu: CpuSet,
    /// Only exits, interrupts or lock states whose name fits this glob.
    pub reason: Option<String>,
}

impl Rule {
    /// What it is called in results.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.require.text)
    }

    /// The kind of delay that it limits, if it is about delays.
    pub fn delay_kind(&self) -> Option<DelayKind> {
        self.require.measure.delay_kind()
    }
}

/// Narrows each rule's `vm` to its threads, and refuses a rule with a key that cannot narrow it.
fn applicable<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Rule>, D::Error> {
    let mut rules = Vec::<Rule>::deserialize(input)?;
    for (number, rule) in (1..).zip(&mut rules) {
        if !rule.thread.is_empty() {
            let narrowed = rule.vm.clone().with_threads(&rule.thread);
            rule.vm = narrowed.map_err(serde::de::Error::custom)?;
        }
        let measure = rule.require.measure;
        let text = &rule.require.text;
        let fault = if rule.reason.is_some()
            && !measure.delay_kind().is_some_and(DelayKind::has_reason)
        {
            "`reason`, which only long_exit, blocked_in_host, page_wait, interrupt_latency and lock_wait have"
        } else if measure.is_of_no_task() && rule.vm.names_threads() {
            "`thread`, since it belongs to no task; use `cpu`"
        } else if measure.is_of_no_task() && (!rule.vm.is_all() || rule.vcpu.is_some()) {
            "`vm` or `vcpu`, since it belongs to no task; use `cpu`"
        } else {
            continue;
        };
        return Err(serde::de::Error::custom(format!(
            "rule {number}: `{text}` cannot be narrowed by {fault}"
        )));
    }
    Ok(rules)
}

/// Reads a string, or a bare number, as the command line would.
fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a string or a number")]
    enum Written {
        Text(String),
        Number(u32),
    }
    let text = match Written::deserialize(input)? {
        Written::Text(text) => text,
        Written::Number(number) => number.to_string(),
    };
    text.parse().map_err(serde::de::Error::custom)
}
