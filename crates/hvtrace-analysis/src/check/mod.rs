//! Budgets for a trace, such as "p99 wake latency under 200 µs", to guard against regressions.
//!
//! A rule passes only if the trace shows that it holds. One that matches nothing, or that lost
//! events leave open, does not.

mod deadlines;
mod evidence;
mod judge;
mod outcome;
mod requirement;
mod rules;
mod scope;

pub use outcome::{Moment, Outcome, Report, Unit, Verdict};
pub use requirement::Requirement;
pub use rules::{Rule, Rules};

use hvtrace_engine::{Counts, Duration, Focus, Need, Replayed, narrowed, replay_focused};
use hvtrace_model::{NoRate, Selector, Trace};

use deadlines::Deadlines;
use evidence::{Evidence, Watch};
use judge::Judge;
use requirement::Measure;

/// Judges each rule within `selector`.
pub fn check(trace: &Trace, selector: &Selector, rules: &Rules) -> Result<Report, NoRate> {
    let watches = rules.rules.iter().map(|rule| watch(trace, selector, rule));
    let evidence = Evidence::new(selector, watches.collect::<Result<_, _>>()?);
    let deadlines = Deadlines::new(selector, &rules.rules, &evidence.watches);
    let needs: &[Need] = if deadlines.limits_response_times() {
        &[Need::Delays, Need::Pairs, Need::Work]
    } else {
        &[Need::Delays, Need::Pairs]
    };
    let focus = Focus { period: selector.window.into(), needs, counts: Counts::All };
    let mut observers = (evidence, deadlines);
    let Replayed { machine, all, .. } = replay_focused(trace, selector, focus, &mut observers);
    let (mut evidence, mut deadlines) = observers;
    deadlines.finish(&machine);
    evidence.finish(&machine);

    let counts_losses =
        rules.rules.iter().any(|rule| matches!(rule.require.measure, Measure::Lost(_)));
    let in_window = (counts_losses && !selector.window.is_all()).then(|| {
        let window = Selector { window: selector.window, ..Selector::default() };
        hvtrace_engine::count_selected(&narrowed(trace, &window), &window)
    });
    let judge = Judge {
        trace,
        selector,
        machine: &machine,
        totals: &all,
        totals_in_window: in_window.as_ref().unwrap_or(&all),
        evidence: &evidence,
    };
    let outcome = |(index, (rule, watch)): (usize, (&Rule, &Watch))| match rule.require.measure {
        Measure::ResponseTime(millionths, _) => {
            judge.response_time(rule, &deadlines, index, millionths)
        }
        Measure::Jitter(_) => judge.jitter(rule, watch, &deadlines),
        _ => judge.rule(rule, watch),
    };
    let rules: Vec<_> =
        rules.rules.iter().zip(&evidence.watches).enumerate().map(outcome).collect();
    let passed = !rules.is_empty() && rules.iter().all(|rule| rule.verdict == Verdict::Passed);
    Ok(Report { hz: trace.clock.hz, first: machine.start().ticks(), passed, rules })
}

fn watch(trace: &Trace, selector: &Selector, rule: &Rule) -> Result<Watch, NoRate> {
    let limit = match rule.require.measure {
        Measure::Percentile(.., limit)
        | Measure::Mean(_, limit)
        | Measure::ResponseTime(_, limit)
        | Measure::Jitter(limit) => Some(limit.ticks(&trace.clock)?),
        Measure::Rate(..) if trace.clock.hz.is_none() => return Err(NoRate),
        _ => None,
    };
    let cpus = trace.lanes().into_iter().map(|lane| lane.cpu);
    Ok(Watch {
        kind: rule.require.measure.delay_kind(),
        limit: limit.map(|limit| (rule.require.relation, Duration::of(limit))),
        lanes: cpus.map(|cpu| selector.cpus.contains(cpu) && rule.cpu.contains(cpu)).collect(),
        seen: Default::default(),
    })
}
