//! The answer as a page: the verdict, patterns, the worst delays, then who delays whom.

use hvtrace_analysis::why::{DelayRow, Report, Who};
use hvtrace_model::Ticks;

use super::words;
use crate::args;
use crate::render::{Page, Style, Table, Time, count, counted, share, shorten};

pub fn page(report: &Report, limits: args::Report) -> Page {
    let (mut page, time) = (Page::default(), Time::at(report.hz));
    verdict(&mut page, report, time);

    for (index, pattern) in report.patterns.iter().take(limits.rows(5)).enumerate() {
        if index == 0 {
            page.heading("Patterns");
        }
        let mut text =
            format!("  {}{}", mark(pattern.alarm), words::pattern(pattern, report.duration, time));
        if let Some(start) = pattern.start {
            text += &format!(" See {}.", time.offset(start.saturating_sub(report.first)));
        }
        page.paragraph(if pattern.alarm { Style::Warning } else { Style::Plain }, text);
    }
    for (index, delay) in report.delays.iter().enumerate() {
        if index == 0 {
            page.heading("Worst delays");
        } else {
            page.blank();
        }
        let at = time.offset(delay.start.saturating_sub(report.first));
        let style = if delay.alarm { Style::Warning } else { Style::Plain };
        page.paragraph(
            style,
            format!("  {}At {at}, {}:", mark(delay.alarm), words::delay(delay, time)),
        );
        causes(&mut page, delay, time, limits.rows(4).max(4));
    }
    ranking(&mut page, report, time, limits.rows(8));
    all_delays(&mut page, report, time);
    page.caveats(&report.caveats);
    page
}

fn mark(alarm: bool) -> &'static str {
    if alarm { "ALARM " } else { "" }
}

fn verdict(page: &mut Page, report: &Report, time: Time) {
    let within = time.spelled(report.duration);
    let patterns = report.patterns.iter().filter(|pattern| pattern.alarm).count() as u64;
    let delays = report.alarms - patterns;
    let limit = report.threshold.map(|threshold| time.spelled(threshold));
    let mut found = Vec::new();
    found.extend(
        limit
            .iter()
            .filter(|_| delays > 0)
            .map(|limit| format!("{} of {limit} or more", counted(delays, "delay"))),
    );
    found.extend((patterns > 0).then(|| counted(patterns, "known pattern")));
    match (found.is_empty(), limit) {
        _ if report.kinds.is_empty() && patterns == 0 => {
            page.styled(Style::Strong, format!("No delay found in {within}."))
        }
        (false, _) => {
            page.styled(Style::Bad, format!("Alarm: {} in {within}.", found.join(" and ")))
        }
        (true, Some(limit))
            if report.kinds.iter().any(|row| Some(row.time.max) >= report.threshold) =>
        {
            page.styled(
                Style::Good,
                format!(
                    "No alarm in {within}: in each delay of {limit} or more, the other side slept."
                ),
            )
        }
        (true, Some(limit)) => page.styled(
            Style::Good,
            format!("No alarm in {within}: no delay reaches {limit} (--threshold)."),
        ),
        (true, None) => {
            page.styled(Style::Strong, format!("No known pattern is an alarm in {within}."))
        }
    }
    if let Some(top) = &report.main_cause {
        let (victim, lost) = (words::name(&top.who), share(top.cause.ticks, report.duration));
        page.paragraph(
            Style::Plain,
            format!(
                "Biggest cause: {victim} lost {lost} of the time while {}.",
                words::cause(&top.cause, &top.who)
            ),
        );
    }
}

fn causes(page: &mut Page, delay: &DelayRow, time: Time, rows: usize) {
    let with_chain =
        |(ticks, text, first): (_, _, usize)| (ticks, text, &delay.causes[first].via[..]);
    let mut lines: Vec<(Ticks, String, &[Who])> =
        words::causes(delay).into_iter().map(with_chain).collect();
    let rest = lines.split_off(lines.len().min(if lines.len().saturating_sub(rows) == 1 {
        usize::MAX
    } else {
        rows
    }));
    let line = |page: &mut Page, ticks, text: &str| {
        page.line(format!(
            "    {:>6} {:>8}  {text}",
            share(ticks, delay.duration),
            time.duration(ticks)
        ));
    };
    // Causes that were reached by the same chain of waits stand together, under it.
    let chains: Vec<_> = lines.iter().map(|line| line.2).collect();
    lines.sort_by_key(|line| chains.iter().position(|&via| via == line.2));
    for group in lines.chunk_by(|a, b| a.2 == b.2) {
        let chain: Vec<_> = group[0].2.iter().map(words::name).collect();
        if !chain.is_empty() {
            page.paragraph(
                Style::Faint,
                format!("    While it waited for {}:", chain.join(", and that for ")),
            );
        } else if group.len() < lines.len() {
            page.paragraph(Style::Faint, "    On its own:");
        }
        for (ticks, text, _) in group {
            line(page, *ticks, text);
        }
    }
    if !rest.is_empty() {
        line(page, rest.iter().map(|line| line.0).sum(), &format!("{} smaller causes", rest.len()));
    }
}

fn ranking(page: &mut Page, report: &Report, time: Time, rows: usize) {
    let mut table = Table::new(["", ">lost", ">of the time", "while"]).top(rows);
    for row in &report.ranking {
        let (lost, part) =
            (time.duration(row.cause.ticks), share(row.cause.ticks, report.duration));
        table.row([
            &*shorten(words::name(&row.who), 28),
            &lost,
            &part,
            &shorten(&words::cause(&row.cause, &row.who), 45),
        ]);
    }
    if !table.is_empty() {
        page.heading("Who delays whom, over the whole trace");
        page.table(&table);
    }
}

fn all_delays(page: &mut Page, report: &Report, time: Time) {
    let mut table = Table::new(["", ">count", ">p50", ">p99", ">max", ">alarms"]);
    for row in &report.kinds {
        let [p50, p99, max] =
            [row.time.p50, row.time.p99, row.time.max].map(|ticks| time.duration(ticks));
        table.row([
            words::kind(row.kind),
            &count(row.time.count),
            &p50,
            &p99,
            &max,
            &count(row.alarms),
        ]);
    }
    if !table.is_empty() {
        page.heading("All delays");
        page.table(&table);
    }
}
