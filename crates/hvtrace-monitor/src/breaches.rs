//! Judges a window by the user's rules, and explains each rule that broke.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hvtrace_analysis::check::{self, Moment, Outcome, Rule, Rules, Verdict};
use hvtrace_analysis::why::{self, CauseRow, Question, Who};
use hvtrace_model::{NoRate, Selector, Trace, VmSelector};

/// A rule that goes on breaking for one VM is explained again only after this long. Otherwise its
/// windows would soon push its onset, and all other evidence, off the disk.
const HOLD_OFF: Duration = Duration::from_secs(15 * 60);

/// Each explanation is a pass over the window. Further ones wait for the next window.
const MOST_BREACHES: usize = 4;

/// The delays that a report explains.
pub(crate) const WORST_DELAYS: usize = 5;

/// A rule that a window broke, and why.
pub struct Breach {
    /// How the rule came out.
    pub outcome: Outcome,
    /// The answer of `why` for the VM that suffered, or for those that the rule names.
    pub report: why::Report,
    /// The worst delay over the rule's limit, if the rule is about delays.
    worst: Option<Moment>,
}

impl Breach {
    /// Who suffered, and the greatest cause.
    pub fn cause(&self) -> Option<(&Who, &CauseRow)> {
        if let Some(worst) = &self.worst {
            let mut delays = self.report.delays.iter();
            let delay = delays.find(|it| it.start == worst.start && it.who == worst.who);
            if let Some(delay) = delay
                && let Some(cause) = delay.causes.first()
            {
                return Some((&delay.who, cause));
            }
        }
        let row = self.report.main_cause.as_ref().or(self.report.ranking.first())?;
        Some((&row.who, &row.cause))
    }
}

/// What a window's rules came to.
#[derive(Default)]
pub(crate) struct Judgement {
    /// Each name once.
    pub broken_rules: Vec<String>,
    /// Those that were not explained lately.
    pub breaches: Vec<Breach>,
}

pub(crate) struct Judge {
    rules: Rules,
    /// When each rule was last explained, by its position and the VM.
    explained: BTreeMap<(usize, Option<u32>), Instant>,
}

impl Judge {
    pub fn new(rules: Rules) -> Self {
        Self { rules, explained: BTreeMap::new() }
    }

    pub fn rule_names(&self) -> impl Iterator<Item = &str> {
        self.rules.rules.iter().map(Rule::name)
    }

    /// The `troubled` VMs are also judged alone, or another's longer delays would hide theirs.
    pub fn judge(
        &mut self,
        trace: &Trace,
        troubled: &[u32],
        now: Instant,
    ) -> Result<Judgement, NoRate> {
        self.explained.retain(|_, then| now - *then < HOLD_OFF);
        let of_host = self.failures(trace, VmSelector::default())?;
        let mut judgement = Judgement::default();
        if of_host.is_empty() {
            return Ok(judgement);
        }
        judgement.broken_rules = of_host.values().map(|outcome| outcome.name.clone()).collect();
        judgement.broken_rules.sort();
        judgement.broken_rules.dedup();

        for &vm in troubled.iter().take(MOST_BREACHES) {
            for (position, outcome) in self.failures(trace, VmSelector::id(vm))? {
                if of_host.contains_key(&position) && !outcome.moments.is_empty() {
                    self.explain(trace, position, outcome, now, &mut judgement.breaches);
                }
            }
        }
        for (position, outcome) in of_host {
            self.explain(trace, position, outcome, now, &mut judgement.breaches);
        }
        Ok(judgement)
    }

    /// By the rule's position. A rule that a short window leaves open has not broken.
    fn failures(&self, trace: &Trace, vms: VmSelector) -> Result<BTreeMap<usize, Outcome>, NoRate> {
        let report = check::check(trace, &Selector { vms, ..Selector::default() }, &self.rules)?;
        let outcomes = report.rules.into_iter().enumerate();
        Ok(outcomes.filter(|(_, outcome)| outcome.verdict == Verdict::Failed).collect())
    }

    fn explain(
        &mut self,
        trace: &Trace,
        position: usize,
        outcome: Outcome,
        now: Instant,
        breaches: &mut Vec<Breach>,
    ) {
        let worst = outcome.moments.first().cloned();
        let victim = worst.as_ref().and_then(|moment| moment.who.vm);
        if breaches.len() == MOST_BREACHES || self.explained.contains_key(&(position, victim)) {
            return;
        }
        self.explained.insert((position, victim), now);

        let rule = &self.rules.rules[position];
        let selector = Selector {
            vms: victim.map_or_else(|| rule.vm.clone(), VmSelector::id),
            cpus: rule.cpu.clone(),
            ..Selector::default()
        };
        let question = Question {
            selector,
            vcpu: rule.vcpu,
            kinds: rule.delay_kind().into_iter().collect(),
            worst: WORST_DELAYS,
            ..Question::default()
        };
        breaches.push(Breach { outcome, report: why::ask(trace, &question), worst });
    }
}
